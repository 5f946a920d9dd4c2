package guestpolicy

import "testing"

func TestWorkspacesThatHoldAnother(t *testing.T) {
	const owner = "/home/o/.openclaw/workspace"
	for guest, want := range map[string]bool{
		owner + "/": true, "/home/o": true, "/": true, "~": true, "~/.openclaw": true, "/home/o/x/../.openclaw": true,
		owner + "-guest": false, "~/.openclaw/workspace-guest": false, "/srv/guest": false,
	} {
		if Holds(guest, owner) != want {
			t.Errorf("%s: want %v", guest, want)
		}
	}
}
