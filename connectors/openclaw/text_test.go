package openclaw

import (
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/internal/wire"
)

// streamOf feeds an answer in random pieces, and returns what is shown.
func streamOf(answer string, random *rand.Rand) string {
	var shown strings.Builder
	s := &stream{emit: func(delta string) { shown.WriteString(delta) }}
	for end := 0; end < len(answer); {
		end = min(len(answer), end+1+random.IntN(6))
		s.update(strings.ToValidUTF8(answer[:end], "\uFFFD"))
	}
	return shown.String()
}

func TestWhatIsStreamedHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for answer, want := range map[string]string{
		"NO_REPLY": "", " no_reply.": "", "**NO_REPLY**": "", "Done.\nNO_REPLY": "Done.",
		"<think>secret</think>Hello": "", "Hi < Thinking >secret": "Hi", "Hi\n  media: /secret": "Hi", "See MEDIA:/secret": "See", "[[ reply_to:7 ]] Hi": "",
		"No.": "No.", "NOTE: a < b, [[x]] and <b>": "NOTE: a < b, [[x]] and <b>", "On social media: yes": "On social media: yes", "🦀 größe 漢字": "🦀 größe 漢字",
	} {
		for range 50 {
			if got := streamOf(answer, random); got != want {
				t.Fatalf("%q was shown as %q, want %q", answer, got, want)
			}
		}
	}
}

func TestARewriteStopsTheStream(t *testing.T) {
	shown := ""
	s := &stream{emit: func(delta string) { shown += delta }}
	for _, snapshot := range []string{"Let us see", "Other", "Let us see again"} {
		s.update(snapshot)
	}
	if shown != "Let us see" {
		t.Errorf("shown: %q", shown)
	}
}

func TestCleanKeepsCode(t *testing.T) {
	const code = "Use `<think>`:\n```\nMEDIA: x\n```"
	if got := clean("<think>a\nb</think>[[reply_to_current]] " + code + "\nMEDIA:/secret\n<thinking>cut off"); got != code {
		t.Errorf("got %q", got)
	}
}

func TestWorkspacesThatHoldAnother(t *testing.T) {
	const owner = "/home/o/.openclaw/workspace"
	for guest, want := range map[string]bool{
		owner + "/": true, "/home/o": true, "/": true, "~": true, "~/.openclaw": true, "/home/o/x/../.openclaw": true,
		owner + "-guest": false, "~/.openclaw/workspace-guest": false, "/srv/guest": false,
	} {
		if holds(guest, owner) != want {
			t.Errorf("%s: want %v", guest, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{`$a \$b \\$c $5 $HOME $$d $-e`, "Hi <think>x", "NO_REPLY", "a\nMEDIA:b"} {
		f.Add(seed)
	}
	// OpenClaw's rule: a name with a lower-case letter, after an even number of backslashes.
	skillCall := regexp.MustCompile(`(^|[^\\])(\\\\)*\$[-a-zA-Z0-9_:]*[a-z]`)
	f.Fuzz(func(t *testing.T, s string) {
		if !utf8.ValidString(s) {
			return
		}
		if disarmed := disarm(s); skillCall.MatchString(disarmed) || strings.ReplaceAll(disarmed, `\`, "") != strings.ReplaceAll(s, `\`, "") {
			t.Errorf("%q became %q", s, disarmed)
		}
		if shown := streamOf(s, rand.New(rand.NewPCG(1, 2))); !strings.HasPrefix(strings.TrimSpace(s), shown) || strings.Contains(shown, "<think") || !utf8.ValidString(shown) {
			t.Errorf("%q was shown as %q", s, shown)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(`{"type":"res","id":1,"ok":true,"payload":{"status":"ok","result":{"payloads":[{"text":"a\ud83d"}]},"messages":[{"role":"user","content":"x"},{"content":[{"type":"text","text":"y"}]}]}}`))
	f.Add([]byte(`{"event":"agent","payload":{"runId":"r","stream":"assistant","data":{"text":"a"}},"error":{"code":"UNAVAILABLE","retryAfterMs":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		shown, g := "", New(Options{Log: slog.New(slog.DiscardHandler)})
		g.listen("r", &stream{emit: func(delta string) { shown += delta }})
		g.route(nil, data)
		var in greeting
		if wire.Decode(data, &in) != nil {
			return
		}
		var final response[runResult]
		var history response[struct {
			Messages []row `json:"messages"`
		}]
		if wire.Decode(data, &final) != nil || wire.Decode(data, &history) != nil {
			t.Error("well-formed JSON is lost to its caller")
		}
		if answer, _ := (&run{Gateway: &Gateway{}}).answerOf(final.Payload); !utf8.ValidString(answer + shown) {
			t.Errorf("the answer %q cannot be recorded", answer)
		}
	})
}
