package openclaw

import "github.com/sideclaw/sideclaw/internal/guestpolicy"

// holds is the subject of TestWorkspacesThatHoldAnother.
var holds = guestpolicy.Holds
