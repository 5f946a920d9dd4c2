package relay

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

func TestWhatCountsAsAMention(t *testing.T) {
	for content, want := range map[string]bool{
		"@scout": true, "hi @Scout.": true, "(@scout)": true, "@scout's turn": true, "请@scout回答": true, "@@scout": true,
		"scout": false, "@scout_two": false, "@scout.example": false, "me@scout": false, "@sco": false,
	} {
		if mentions(content, "scout") != want {
			t.Errorf("%q: want %v", content, want)
		}
	}
}

func TestEveryShapeOfAMessage(t *testing.T) {
	for _, data := range []string{
		`{"type":"channel_message","message":{"id":"m","agentName":"pat","content":"hi"}}`,
		`{"type":"channel_message","messageId":"m","senderId":"pat","content":"hi"}`,
		`{"message":{"id":"m","agentId":null,"agentName":{"String":"pat","Valid":true},"createdAt":[],"content":"hi"},"recentMessages":7}`,
	} {
		var in frame
		if err := wire.Decode([]byte(data), &in); err != nil || in.post().id() != "m" || in.post().line(100) != "pat: hi" || in.post().AgentID != "" {
			t.Errorf("%s: %+v, %v", data, in.post(), err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(`{"type":"channel_message","channelId":"x:flow:y","message":{"id":"m","agentName":{"String":"a"},"content":"@scout hi\nb: c","createdAt":"2026-03-01T10:00:00Z"}}`))
	f.Add([]byte(`{"type":"summary_request","requestId":1,"memory":"m","messages":[{"sender":"a","content":"b"}],"recentMessages":[{"content":"c"}]}`))
	f.Add([]byte(`[{"message":{"id":"m"}},{"messageId":"n"}]`))
	keyPart := regexp.MustCompile(`^[0-9a-f-]{32,36}$`)
	f.Fuzz(func(t *testing.T, data []byte) {
		var in frame
		if wire.Decode(data, &in) != nil {
			return
		}
		for _, m := range append(readPage(data).Messages, in.post()) {
			mentions(string(m.Content), "scout")
			if line := m.line(50); !utf8.ValidString(line+m.id()) || strings.Count(line, "\n") != strings.Count(line, "\n  ") {
				t.Errorf("the line is %q", line)
			}
		}
		if part := sessionPart(string(in.ChannelID)); !keyPart.MatchString(part) || !wire.Raw(summarize(in)).IsValid() {
			t.Errorf("the key is %q and the summary %s", part, summarize(in))
		}
	})
}
