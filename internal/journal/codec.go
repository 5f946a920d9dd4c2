package journal

import (
	"time"

	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
)

// nanos is how times are stored: 0 stands for the zero time.
func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromNanos(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

func taskRecord(t task.Task) *journalv1.Record {
	t = t.Preview()
	return &journalv1.Record{
		Kind: string(t.Kind), Phase: string(t.Phase), State: string(t.State), Network: t.Network, Identity: t.Identity,
		Peer: t.Peer, SenderId: t.SenderID, Sender: t.Sender, Trust: string(t.Trust),
		Conversation: t.Conversation, Agent: t.Agent,
		Lane: t.Lane, RemoteId: t.RemoteID, Address: t.Address, Skill: t.Skill,
		RequestId: t.RequestID, Key: t.Key, Fingerprint: t.Fingerprint, Nonce: t.Nonce, GuestKey: t.GuestKey,
		TextPreview: t.Input.Text, AnswerPreview: t.Answer, Truncated: t.Truncated, Size: int64(t.Size),
		Reason: string(t.Reason), Error: t.Error,
		Delivery: string(t.Delivery), DeliveryError: t.DeliveryError, Repeats: int32(t.Repeats), Receipt: t.MessageID,
		Created: nanos(t.Created), Started: nanos(t.Started), Ended: nanos(t.Ended),
	}
}

func recordedTask(id task.ID, r *journalv1.Record) task.Task {
	return task.Task{
		ID: id, Kind: task.Kind(r.Kind), Phase: task.Phase(r.Phase), Network: r.Network, Identity: r.Identity,
		Peer: r.Peer, SenderID: r.SenderId, Sender: r.Sender, Trust: task.Trust(r.Trust),
		Conversation: r.Conversation, Agent: r.Agent,
		Lane: r.Lane, RemoteID: r.RemoteId, Address: r.Address, Skill: r.Skill,
		RequestID: r.RequestId, Key: r.Key, Fingerprint: r.Fingerprint, Nonce: r.Nonce, GuestKey: r.GuestKey,
		Input: task.Input{Text: r.TextPreview}, Truncated: r.Truncated, Size: int(r.Size),
		Outcome: task.Outcome{
			State: task.State(r.State), Answer: r.AnswerPreview, Reason: fault.Reason(r.Reason), Error: r.Error,
		},
		Delivery: task.Delivery(r.Delivery), DeliveryError: r.DeliveryError, Repeats: int(r.Repeats), MessageID: r.Receipt,
		Created: fromNanos(r.Created), Started: fromNanos(r.Started), Ended: fromNanos(r.Ended),
	}
}

func inputRecord(in task.Input) *journalv1.Input {
	record := &journalv1.Input{Text: in.Text}
	for _, s := range in.Context {
		section := &journalv1.Section{Label: s.Label, Text: s.Text, FirstTurnOnly: s.FirstTurnOnly}
		record.Context = append(record.Context, section)
	}
	for _, f := range in.Files {
		record.Files = append(record.Files, &journalv1.File{Id: f.ID, Name: f.Name})
	}
	return record
}

func recordedInput(record *journalv1.Input) task.Input {
	in := task.Input{Text: record.Text}
	for _, s := range record.Context {
		in.Context = append(in.Context, task.Section{Label: s.Label, Text: s.Text, FirstTurnOnly: s.FirstTurnOnly})
	}
	for _, f := range record.Files {
		in.Files = append(in.Files, task.File{ID: f.Id, Name: f.Name})
	}
	return in
}
