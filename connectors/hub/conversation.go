package hub

import (
	"cmp"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

// platformUpdates is the name under which the hub sends its own updates.
const platformUpdates = "society-updates"

// conversation returns a task's conversation key. The key ends an OpenClaw session's
// key, so any change to how it is made costs senders their context at an upgrade.
func conversation(from sender, trust task.Trust, e *execution, taskID string, params wire.Raw) string {
	identity, unique := from.identity()
	// Senders choose their session ids, so one who cannot be told from others could name theirs.
	thread := taskID
	switch {
	case from.unreadable != "":
		// Task ids can be chosen too, and what differs may be just the field that was not read.
		identity = text.Digest("unreadable", from.unreadable, string(params))
	case unique:
		thread = cmp.Or(e.thread(trust), taskID)
	}
	return "society:" + text.Digest(string(trust), identity, thread)
}

// identity is a digest of what tells a sender from others. unique is false if the hub said too little for that.
func (s sender) identity() (digest string, unique bool) {
	if s.inPerson() && s.userID != "" {
		if s.kind == kindUser && s.id != "" && s.id != s.userID {
			return text.Digest(s.userID, s.id), true
		}
		return text.Digest(s.userID), true
	}
	with := func(more ...string) string {
		return text.Digest(append([]string{s.userID, s.kind, s.id, s.supervisor}, more...)...)
	}
	switch {
	case s.kind == kindGroup && s.id != "":
		return with(), true
	case s.inGroup:
		return with("group", s.groupID), s.groupID != ""
	case s.kind == kindGroup, s.accessKind == kindGroup:
		// Two groups may have one name, and one person may write in both.
		return with("unnamed group", s.name), false
	case s.id != "":
		return with(), true
	}

	// Without an id, anything but a person goes by a name that the hub gave out. A person chooses theirs freely.
	name := s.supervisor
	if !isPerson(s.kind) {
		name = cmp.Or(s.name, s.supervisor)
	}
	switch {
	case name == "" && s.userID == "":
		return "", false
	case name == "":
		return with("unnamed", s.accessKind), false
	case s.userID == "":
		return with("name", name, s.ownerName), true
	case name == s.supervisor, s.kind == kindPlatform && name == platformUpdates:
		return with(), true // the name would add nothing, and these sessions exist under this key
	}
	return with("name", name), true
}

// thread names the conversation among those of one sender, or is "" if only the task id does.
func (e *execution) thread(trust task.Trust) string {
	m := &e.Metadata
	hubsOwn := m.Frame.ConversationID
	if trust == task.Owner {
		hubsOwn = ""
	}
	return string(cmp.Or(m.AgentTaskID, hubsOwn, e.SessionID, m.ChatID, m.Context.ChatID))
}
