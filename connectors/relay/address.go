package relay

import (
	"time"

	"google.golang.org/protobuf/proto"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/task"
)

// address is where a reply goes.
type address struct {
	channelID, flowID string
	synthesis         bool
	// after is the relay's time of the last message before a flow turn.
	after time.Time
}

func addressOf(t task.Task) address {
	var record journalv1.RelayAddress
	_ = proto.Unmarshal(t.Address, &record) // the journal checks what it gives back
	to := address{channelID: t.RemoteID, flowID: record.FlowId, synthesis: record.Synthesis}
	if record.After != 0 {
		to.after = time.Unix(0, record.After)
	}
	return to
}

// putIn undoes addressOf.
func (to address) putIn(t *task.Task) {
	record := &journalv1.RelayAddress{FlowId: to.flowID, Synthesis: to.synthesis}
	if !to.after.IsZero() {
		record.After = to.after.UnixNano()
	}
	t.RemoteID = to.channelID
	t.Address, _ = proto.Marshal(record)
}
