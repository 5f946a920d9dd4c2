package relay

import (
	"testing"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

func readFrame(t *testing.T, data string) (in frame) {
	t.Helper()
	if err := wire.Decode([]byte(data), &in); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return in
}

func TestWhoCountsAsAPerson(t *testing.T) {
	for members, want := range map[string]bool{
		`"agentName":"pat"`:                           true,
		`"agentId":null,"messageType":"human"`:        true,
		`"agentId":{"String":"","Valid":false}`:       true,
		`"agentId":"bot","messageType":"human"`:       false,
		`"messageType":"agent"`:                       false,
		`"messageType":["human"]`:                     false,
		`"messageType":{"message":"human"}`:           false,
		`"agentId":true`:                              false,
		`"agentId":["bot"]`:                           false,
		`"agentId":{}`:                                false,
		`"agentId":{"id":"bot"}`:                      false,
		`"agentId":{"String":7,"Valid":true}`:         false,
		`"agentId":"bot","agentId":""`:                false,
		`"messageType":"agent","messageType":"human"`: false,
	} {
		if got := readFrame(t, `{"message":{"content":"hi",`+members+`}}`).post().fromPerson(); got != want {
			t.Errorf("%s: got %v", members, got)
		}
	}
	for _, data := range []string{`{"senderId":"pat","content":"hi"}`, `{"message":"hi"}`, `{"message":{}}`} {
		if readFrame(t, data).post().fromPerson() {
			t.Errorf("%s counts as a person's", data)
		}
	}
}

func TestAFrameBelongsToOneReadableChannel(t *testing.T) {
	for data, want := range map[string]string{
		`{"channelId":"a"}`: "a",
		`{"channelId":null,"message":{"channelId":"a"}}`:  "a",
		`{"channelId":"a","message":{"channelId":"a"}}`:   "a",
		`{"channelId":{"String":"a","Valid":true}}`:       "a",
		`{"channelId":{"String":"a","Valid":false}}`:      "skipped",
		`{"channelId":{"message":"a"}}`:                   "skipped",
		`{"channelId":"b","channelId":"a"}`:               "skipped",
		`{"channelId":"a","message":{"channelId":"b"}}`:   "skipped",
		`{"channelId":"a","message":{"channelId":["b"]}}`: "skipped",
		`{"channelId":["b"],"message":{"channelId":"a"}}`: "skipped",
	} {
		got, ok := readFrame(t, data).channelID()
		if !ok {
			got = "skipped"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}
