package openclaw

import (
	"cmp"
	"log/slog"
	"testing"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/connectors/openclaw/reply"
	"github.com/sideclaw/sideclaw/connectors/wire"
)

func FuzzFrames(f *testing.F) {
	f.Add([]byte(`{"type":"res","id":1,"ok":true,"payload":{"status":"ok","result":{"payloads":[{"text":"a\ud83d"}]},"messages":[{"role":"user","content":"x"},{"content":[{"type":"text","text":"y"}]}]}}`))
	f.Add([]byte(`{"event":"agent","payload":{"runId":"r","sessionKey":"s","stream":"assistant","data":{"text":"a"}},"error":{"code":"UNAVAILABLE","retryAfterMs":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		shown, g := "", New(Options{Log: slog.New(slog.DiscardHandler)})
		g.streams["s"] = &stream{runID: "r", text: reply.Stream{Emit: func(delta string) { shown += delta }}}
		g.route(nil, data)
		var in handshakeFrame
		if wire.Decode(data, &in) != nil {
			return
		}
		var final response[runResponse]
		var history response[historyPage]
		if wire.Decode(data, &final) != nil || wire.Decode(data, &history) != nil {
			t.Error("well-formed JSON is lost to its caller")
		}
		ended, _ := (&run{Gateway: g}).resultOf(final.Payload)
		answer := reply.Reply{Messages: cmp.Or(ended, &result{}).messages}.Text(true)
		if !utf8.ValidString(answer + shown) {
			t.Errorf("the answer %q cannot be recorded", answer)
		}
	})
}
