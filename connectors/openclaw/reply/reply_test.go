package reply

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

const notSent = "[Not sent, because only text can be sent here: "

func TestOneMessage(t *testing.T) {
	const fenced = "Use `<think>` or `MEDIA:/a.png`:\n~~~\nMEDIA: /x.png\nNO_REPLY\n<reasoning>\n~~~"
	for raw, want := range map[string]string{
		"<think>a\nb</think>[[reply_to_current]] " + fenced + "\n<thinking>cut off": fenced,

		"NO_REPLY": "", "**no_reply.**": "", "NO_REPLY\n\nNO_REPLY": "",
		"NO_REPLY\n\nHello.": "Hello.", "NO_REPLY Hello.": "Hello.", "NO_REPLYHello.": "Hello.", "**NO_REPLY** - hello": "hello",
		"NO_REPLY: not for me": "not for me", "One.\nNO_REPLY\nTwo.": "One.\nTwo.", "Done.\r\nNO_REPLY": "Done.", "Done. NO_REPLY": "Done.",
		"NO_REPLY hello there": "hello there", "好的。NO_REPLY": "好的。", "NO_REPLY 是一个特殊标记。": "NO_REPLY 是一个特殊标记。",
		"**MEDIA:** /home/o/x.png\n- MEDIA:/home/o/my report.pdf": notSent + "x.png, my report.pdf]",
		"NO_REPLY is the word for silence.":                       "NO_REPLY is the word for silence.", "Answer with NO_REPLY": "Answer with NO_REPLY",

		"Here.\nMEDIA:/home/o/My Report.pdf":                        "Here.\n\n" + notSent + "My Report.pdf]",
		"MEDIA:\"C:\\Users\\o\\a.png\"\nmedia: out/b.png":           notSent + "a.png, b.png]",
		"NO_REPLY\nMEDIA:~/a.png\nMEDIA:~/a.png":                    notSent + "a.png]",
		"See **MEDIA:/home/o/a.png**.":                              "See **a.png**.\n\n" + notSent + "a.png]",
		"Look: ![a cat](/data/cat.png)":                             "Look: a cat\n\n" + notSent + "cat.png]",
		"[/tmp/r.csv](file:///tmp/r.csv \"Sums\")":                  "r.csv\n\n" + notSent + "r.csv]",
		"Hi\n[embed ref=\"cv_1\" title=\"Status\" /]":               "Hi\n\n" + notSent + "Status]",
		"[r](/data/a (1)/secret/r.pdf) <img src=\"/home/o/c.png\">": "r c.png\n\n" + notSent + "r.pdf, c.png]",
		"See [it](out/b.pdf).":                                      "See [it](out/b.pdf).\n\n" + notSent + "b.pdf]",
		"Use <thought-bubble> or a <thinking> tag. Then 42.":        "Use <thought-bubble> or a <thinking> tag. Then 42.",
		"Hi\nMEDIA:https://example.com/a.png":                       "Hi\n\nhttps://example.com/a.png",
	} {
		if got := (Reply{Messages: []Message{{Text: raw, Raw: true}}}).Text(true); got != want {
			t.Errorf("%q became %q, want %q", raw, got, want)
		}
	}
	for _, plain := range []string{
		"Media: newspapers, radio and TV.", "See [the API](/docs/api), [this](/a/index.html), [me](mailto:a@example.com) and ![logo](https://example.com/l.png).", "a[i](x) and f![0](y)",
		"- Media: press@example.com\n- Media: https://example.com/kit", "[the docs](/home/start)", "<reasoning>is a tag in this schema", "It is in /home/o/notes.txt.",
	} {
		if got := (Reply{Messages: []Message{{Text: plain}}}).Text(true); got != plain {
			t.Errorf("%q became %q", plain, got)
		}
	}
}

func TestAnAnswerThatComesTwiceIsSentOnce(t *testing.T) {
	if got := (Reply{Messages: []Message{{Text: "It is 7."}, {Text: "It is 7."}}}).Text(false); got != "It is 7." {
		t.Errorf("got %q", got)
	}
}

func TestBlocksOfOneMessageAreJoined(t *testing.T) {
	var m Message
	for _, block := range []string{"The sky ", "is", "blue", ", they say.", "", "Let me look."} {
		m.Extend(Message{Text: block})
	}
	if m.Text != "The sky is blue, they say.\n\nLet me look." {
		t.Errorf("got %q", m.Text)
	}
}

func TestManyFilesAreCounted(t *testing.T) {
	var r Reply
	for i := range 25 {
		r.Files = append(r.Files, "/home/o/"+strings.Repeat("x", i+1))
	}
	if got := r.Text(false); !strings.HasSuffix(got, ", and 5 more]") || strings.Contains(got, "/") {
		t.Errorf("got %q", got)
	}
}

func TestNarrationIsLeftOutAndAnAnswerNever(t *testing.T) {
	around := func(before, after string, skip bool) string {
		return Reply{Messages: []Message{{Text: before, BeforeTool: true}, {Text: after}}}.Text(skip)
	}
	for _, remark := range []string{
		"Let me look.", "Sure, let me check that for you.", "I’ll search the hub for a weather agent:", "One moment…", "Checking the logs...",
		"Good question! I'm going to read the file first.", "I have started on it.", "OK — let me see",
	} {
		if got := around(remark, "It is 42.", true); got != "It is 42." {
			t.Errorf("%q: posted %q", remark, got)
		}
		if got := around(remark, "NO_REPLY", true); got != "" {
			t.Errorf("%q before silence: posted %q", remark, got)
		}
		if got := around(remark, "It is 42.", false); got != remark+"\n\nIt is 42." {
			t.Errorf("%q: the whole answer is %q", remark, got)
		}
	}
	for _, answer := range []string{
		"The answer is 42, and I will note that down.", "42.", "Yes.", "Paris. Let me save that.", "I'll go with Postgres.", "Let me see: it is 42.",
		"I asked Bob and the answer is 42.", "I'll check again on Friday.", "Looking at the logs the disk filled up at noon.", "I'll ask for 42.",
		"Checking is free.", "I asked Pat and they agreed.", "Let me think. No.", "Die Antwort ist 42.", "Let me check, but it should be 42.",
	} {
		for _, after := range []string{"Saved.", "I have written that into my notes, so that we can come back to it at any time."} {
			if got := around(answer, after, true); got != answer+"\n\n"+after {
				t.Errorf("%q: posted %q", answer, got)
			}
		}
		if got := around(answer, answer, true); got != answer {
			t.Errorf("%q said twice: posted %q", answer, got)
		}
	}
	if got := (Reply{Messages: []Message{{Text: "Let me look."}}}).Text(true); got != "Let me look." {
		t.Errorf("a whole reply became %q", got)
	}
}

// streamOf feeds messages in random pieces, and returns what is shown.
func streamOf(random *rand.Rand, messages ...string) string {
	var shown strings.Builder
	s := Stream{Emit: func(delta string) { shown.WriteString(delta) }}
	for _, message := range messages {
		s.NextMessage()
		for end := 0; end < len(message); {
			end = min(len(message), end+1+random.IntN(6))
			s.Update(strings.ToValidUTF8(message[:end], "\uFFFD"))
		}
	}
	return shown.String()
}

var streamCases = map[string]string{
	"NO_REPLY": "", " no_reply.": "", "**NO_REPLY**": "", "Done.\nNO_REPLY": "Done.",
	"<think>secret</think>Hello": "", "Hi < Thinking >secret": "Hi", "Hi\n  media: /secret": "Hi", "See MEDIA:/secret": "See", "[[ reply_to:7 ]] Hi": "",
	"Hi [[tts:text]]aloud[[/tts:text]]": "Hi", "See ![it](/secret.png) now": "See", "See [it](~/secret) now": "See", "Hi [embed ref=\"x\" /]": "Hi", "Hi! [a](https://example.com) b!": "Hi! [a](https://example.com) b!",
	"No.": "No.", "NOTE: a < b, [[x]] and <b>": "NOTE: a < b, [[x]] and <b>", "On social media: yes": "On social media: yes", "🦀 größe 漢字": "🦀 größe 漢字",
}

func TestWhatIsStreamedHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for answer, want := range streamCases {
		for range 50 {
			if got := streamOf(random, answer); got != want {
				t.Fatalf("%q was shown as %q, want %q", answer, got, want)
			}
		}
	}
}

func TestTheStreamGoesOnAfterAnyMessageAndAddsUp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for first := range streamCases {
		for second := range streamCases {
			whole := Reply{Messages: []Message{{Text: first, Raw: true, BeforeTool: true}, {Text: second, Raw: true}, {Text: "The end."}}}.Text(false)
			shown := streamOf(random, first, second, "The end.")
			if !strings.HasPrefix(whole, shown) || !strings.HasSuffix(shown, "The end.") {
				t.Fatalf("%q and %q were shown as %q; the answer is %q", first, second, shown, whole)
			}
		}
	}
}

func TestACollapsedCopyFillsWhatTheSnapshotsLacked(t *testing.T) {
	shown := ""
	s := Stream{Emit: func(delta string) { shown += delta }}
	s.Update("One.\nTw")
	s.Complete("One. Two.")
	s.Complete("Two.")
	s.Complete("A chart. MEDIA:/home/o/My Files/a.png")
	s.NextMessage()
	s.Update("Done.")
	if shown != "One.\nTwo.\n\nA chart.\n\nDone." {
		t.Errorf("shown: %q", shown)
	}
}

func TestARewriteStopsTheStream(t *testing.T) {
	shown := ""
	s := Stream{Emit: func(delta string) { shown += delta }}
	for _, snapshot := range []string{"Let us see", "", "Let us see again"} {
		s.Update(snapshot)
	}
	s.NextMessage()
	s.Update("More")
	if shown != "Let us see" {
		t.Errorf("shown: %q", shown)
	}
}

func FuzzText(f *testing.F) {
	for seed := range streamCases {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if !utf8.ValidString(s) {
			return
		}
		shown := streamOf(rand.New(rand.NewPCG(1, 2)), s)
		if !strings.HasPrefix(strings.TrimSpace(s), shown) || strings.Contains(shown, "<think") || !utf8.ValidString(shown) {
			t.Errorf("%q was shown as %q", s, shown)
		}
		if whole := (Reply{Messages: []Message{{Text: s, Raw: true}}}).Text(true); !utf8.ValidString(whole) {
			t.Errorf("%q became %q", s, whole)
		}
	})
}

// BenchmarkText should show about the same speed at both sizes, whatever a sender gets the model to repeat.
func BenchmarkText(b *testing.B) {
	for _, piece := range []string{
		"plain words ", "a <think> `b` ", "[[tts:text]] `b` ", "[[reply_to `b` ", "[embed `b` ", "[a](b `c` ", "[a](<b `c` ",
		"<img `b` ", "MEDIA:a`b`", "``a `b` ", "NO_REPLY `b` ", "[",
	} {
		for _, size := range []int{20_000, 200_000} {
			words := strings.Repeat(piece, size/len(piece))
			b.Run(fmt.Sprintf("%q/%d", piece, size), func(b *testing.B) {
				b.SetBytes(int64(len(words)))
				for b.Loop() {
					s := Stream{Emit: func(string) {}}
					s.Update(words)
					Reply{Messages: []Message{{Text: words, Raw: true}}}.Text(true)
				}
			})
		}
	}
}
