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
