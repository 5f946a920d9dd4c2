package hub

import (
	"slices"

	"github.com/sideclaw/sideclaw/internal/task"
)

// trust decides which agent a sender gets. ownerID is "" while the owner is unknown.
func (s sender) trust(ownerID string, trustedUsers []string) task.Trust {
	if s.userID == "" || !s.inPerson() {
		return task.Guest
	}
	saysOwner := s.kind == kindOwner && (s.accessKind == "" || s.accessKind == kindOwner)
	if saysOwner && s.userID == ownerID {
		return task.Owner
	}
	if slices.Contains(trustedUsers, s.userID) {
		return task.Trusted
	}
	return task.Guest
}

// Trust implements task.Connector. The owner is part of the identity, so only the list can have changed.
func (h *Hub) Trust(t task.Task) (task.Trust, error) {
	listed := slices.ContainsFunc(h.settings.TrustedUsers, func(id string) bool {
		return sender{userID: id}.account() == t.Sender
	})
	if t.Trust == task.Trusted && !listed {
		return task.Guest, nil
	}
	return t.Trust, nil
}
