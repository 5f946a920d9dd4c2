package hub

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

func TestAResultIsFoundWhereverTheHubPutsIt(t *testing.T) {
	for body, want := range map[string]string{
		`{"success":true,"task_id":9,"status":"completed","response":"a"}`: "9 completed a",
		`{"text":"a","error":null}`:                                        " completed a",
		`{"result":"a","error":""}`:                                        " completed a",
		`{"result":{"task_id":"t","status":"input_required","text":"a"}}`:  "t input-required a",
		`{"status":{"state":"failed","message":{"parts":[{"text":"a"}]}}}`: " failed a",
		`{"message":{"parts":["a","b"]},"success":false}`:                  " failed ab",
		`{"error":{"code":1,"message":"no"}}`:                              " failed ",
	} {
		r := parseResult(wire.Raw(body))
		if outcome := new(Hub).outcome(r); fmt.Sprintf("%s %s %s", r.taskID, outcome.State, outcome.Answer) != want {
			t.Errorf("%s: got %+v, want %q", body, outcome, want)
		}
	}
}

func TestAMessageOfEndlessPartsIsRefusedCheaply(t *testing.T) {
	in := wire.Get[frame](wire.Raw(`{"params":{"id":"t","message":{"parts":[` + strings.Repeat(`"a",`, 1<<20) + `"a"]}}}`))
	var got task.Task
	if allocations := testing.AllocsPerRun(1, func() { got, _ = parseTask(in, "", nil, quiet) }); allocations > 100_000 || got.Reason != fault.TooLarge {
		t.Errorf("%v allocations, and the outcome %+v", allocations, got.Outcome)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(`{"id":7,"method":"task.execute","params":{"id":"t","sessionId":"s","message":{"parts":["a",{"text":"b"},{"data":{"c":1}},{"file":{"name":"f"},"metadata":{"artifact_id":"x"}}]},` +
		`"metadata":{"user_id":"u","frame":{"from":{"kind":"owner","name":"n"}},"blocks":[{"kind":"scope","text":"s"}],"body":"b"}}}`))
	f.Add([]byte(`{"params":{"original_id":"r","error":{"message":"x"},"result":{"status":{"state":"failed","message":{"parts":[{"text":"a"}]}}}}}`))
	conversation := regexp.MustCompile(`^society:[0-9a-f]{32}$`)
	f.Fuzz(func(t *testing.T, data []byte) {
		var in frame
		if wire.Decode(data, &in) != nil {
			return
		}
		h := new(Hub)
		result := parseResult(in.Params.Value)
		outcome := h.outcome(result)
		stored := []string{result.taskID, outcome.Answer, outcome.Error}
		// With no owner known and nobody listed, no frame may earn trust.
		if parsed, ok := parseTask(in, "", nil, quiet); ok {
			if parsed.Trust != task.Guest || !conversation.MatchString(parsed.Conversation) {
				t.Errorf("parsed as %+v", parsed)
			}
			stored = append(stored, parsed.Peer, parsed.RemoteID, parsed.Input.Text, fmt.Sprint(parsed.Input.Context, parsed.Input.Files))
		}
		if !utf8.ValidString(strings.Join(stored, " ")) {
			t.Errorf("%q cannot be recorded", stored)
		}
	})
}
