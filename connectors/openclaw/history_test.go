package openclaw

import "testing"

func TestRunsThatTheGatewayStartsForOtherReasonsAreLeftOut(t *testing.T) {
	answer := func(runID string) row {
		r := row{Role: "assistant", StopReason: "stop", Content: content{text: runID + " "}}
		r.Meta.RunID = runID
		return r
	}
	rows := []row{answer("own"), answer("own"), answer("heartbeat"), answer("announce:1"), {Role: "user"}, answer("resumed"), answer("exec")}
	kept := ""
	for _, r := range withoutUnrelatedRuns(rows) {
		kept += r.Content.text
	}
	if kept != "own own announce:1 resumed " {
		t.Errorf("kept %q", kept)
	}
}
