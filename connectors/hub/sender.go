package hub

import (
	"cmp"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/text"
)

// The values of frame.from.kind and sender_access.kind that have rules of their own.
const (
	kindOwner    = "owner"
	kindUser     = "user"
	kindGroup    = "group"
	kindPlatform = "platform"
)

// sender is what the hub says of a task's author. A field that it left out is "".
type sender struct {
	// userID is the authenticated account. A user's agents carry it too.
	userID string
	// These come from frame.from.
	kind, id, name, ownerName string
	// supervisor names the supervisor whose message is relayed.
	supervisor string
	// accessKind is sender_access.kind, which comes with a group's messages.
	accessKind string
	// groupID comes from frame.session, and inGroup says that this names a group.
	groupID string
	inGroup bool
	// unreadable names the first field that bears on trust and could not be read.
	unreadable string
}

// senderParams is the part of task.execute that says who wrote it. It is read apart
// from the rest, where a field of the wrong type may safely pass for an absent one.
type senderParams struct {
	Metadata wire.Field[senderMetadata] `json:"metadata"`
}

type senderMetadata struct {
	UserID     wire.Field[wire.ID]      `json:"user_id"`
	Supervisor wire.Field[string]       `json:"from_supervisor"`
	Access     wire.Field[senderAccess] `json:"sender_access"`
	Frame      wire.Field[senderFrame]  `json:"frame"`
}

type senderAccess struct {
	Kind       wire.Field[string] `json:"kind"`
	Permission wire.Field[string] `json:"permission"`
}

type senderFrame struct {
	Session wire.Field[string]     `json:"session"`
	From    wire.Field[senderFrom] `json:"from"`
}

type senderFrom struct {
	Kind       wire.Field[string]  `json:"kind"`
	ID         wire.Field[wire.ID] `json:"id"`
	Name       wire.Field[string]  `json:"name"`
	OwnerName  wire.Field[string]  `json:"owner_name"`
	Permission wire.Field[string]  `json:"permission"`
}

func readSender(params wire.Field[wire.Raw]) sender {
	metadata := wire.Get[senderParams](params.Value).Metadata
	m := metadata.Value
	access, frame := m.Access.Value, m.Frame.Value
	from := frame.From.Value
	s := sender{
		userID:     string(m.UserID.Value),
		kind:       from.Kind.Value,
		id:         string(from.ID.Value),
		name:       from.Name.Value,
		ownerName:  from.OwnerName.Value,
		supervisor: m.Supervisor.Value,
		accessKind: access.Kind.Value,
	}
	s.groupID, s.inGroup = strings.CutPrefix(frame.Session.Value, "group:")
	// Names are only for display wherever there is an id.
	knownByName := !isPerson(s.kind) && s.id == ""
	for _, field := range []struct {
		name       string
		unreadable bool
	}{
		{"params", params.Invalid},
		{"metadata", metadata.Invalid},
		{"user_id", m.UserID.Invalid},
		{"from_supervisor", m.Supervisor.Invalid},
		{"sender_access", m.Access.Invalid},
		{"sender_access.kind", m.Access.Set && s.accessKind == ""},
		{"sender_access.permission", access.Permission.Invalid},
		{"frame", m.Frame.Invalid},
		{"frame.session", frame.Session.Invalid},
		{"frame.from", frame.From.Invalid},
		{"frame.from.kind", frame.From.Set && s.kind == ""},
		{"frame.from.id", from.ID.Invalid},
		{"frame.from.permission", from.Permission.Invalid},
		{"frame.from.name", knownByName && from.Name.Invalid},
		{"frame.from.owner_name", knownByName && s.userID == "" && from.OwnerName.Invalid},
	} {
		if field.unreadable {
			s.unreadable = field.name
			break
		}
	}
	return s
}

// isPerson is true for an absent kind too, since older hubs send only user_id.
func isPerson(kind string) bool { return kind == "" || kind == kindUser || kind == kindOwner }

// inPerson is false when an agent, a group or the platform speaks on a user's account, or may do.
func (s sender) inPerson() bool {
	return s.unreadable == "" && isPerson(s.kind) && isPerson(s.accessKind) && s.supervisor == "" && !s.inGroup
}

func (s sender) displayName() string { return text.Line(cmp.Or(s.name, s.supervisor, s.userID, s.id)) }

// account is whose share of the limits a task uses. It holds no name, so a new name earns no new share.
func (s sender) account() string {
	identity := s.userID
	if identity == "" && s.id != "" && s.unreadable == "" {
		identity = text.Digest("", s.kind, s.id, "")
	}
	return Network + "/" + text.Digest(identity)
}
