package bridge

import (
	"maps"
	"slices"

	"github.com/sideclaw/sideclaw/internal/task"
)

// network is a connector, with its identity as the bridge last saw it. Bridge.mu guards that.
type network struct {
	task.Connector
	identity string
}

// networkForLocked returns the network that a task came from, or nil while that is not
// configured or has another identity. Until then the task is neither started nor delivered.
func (b *Bridge) networkForLocked(t *task.Task) *network {
	n := b.networks[t.Network]
	if n == nil || n.identity == "" || n.identity != t.Identity {
		return nil
	}
	return n
}

// isOrphanLocked reports whether a task's network is known to be gone from the settings.
func (b *Bridge) isOrphanLocked(t *task.Task) bool {
	n := b.networks[t.Network]
	return n == nil || n.identity != "" && n.identity != t.Identity
}

// watchIdentity notices when a connector learns or changes its identity, which it does as it connects.
func (b *Bridge) watchIdentity(n *network) {
	for b.ctx.Err() == nil {
		_, changed := n.Reachable()
		b.mu.Lock()
		b.updateIdentityLocked(n)
		b.mu.Unlock()
		select {
		case <-changed:
		case <-b.ctx.Done():
		}
	}
}

// updateIdentityLocked lets the tasks of a network's present identity go on, and holds back the others.
func (b *Bridge) updateIdentityLocked(n *network) {
	identity := n.Identity()
	if identity == n.identity {
		return
	}
	n.identity = identity
	for _, id := range slices.Sorted(maps.Keys(b.live)) {
		e := b.live[id]
		if b.networks[e.decided.Network] != n || e.decided.Phase == task.PhaseDone {
			continue
		}
		if e.decided.Identity == "" {
			b.amendLocked(e, func(t *task.Task) { t.Identity = identity })
			b.joinLaneLocked(e)
		}
		b.scheduleLocked(e)
		e.changed.broadcast()
	}
	b.startTurnsLocked()
}
