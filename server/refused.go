package server

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/server/access"
	"github.com/sideclaw/sideclaw/server/access/sockowner"
)

// The codes of the problem that an OpenClaw refused at /mcp causes.
const (
	CodeUserRefused  = "mcp_user_refused"
	CodeTokenRefused = "mcp_token_refused"
)

// mcpRefusals remembers that /mcp has refused OpenClaw. The owner's agent
// then runs without sideclaw's tools and tells nobody, so status must.
type mcpRefusals struct {
	guard *guard
	log   *slog.Logger
	// problem is nil while there is none.
	problem atomic.Pointer[fault.Problem]
}

// identify is the policy of /mcp.
func (m *mcpRefusals) identify(c caller) (access.Grant, error) {
	grant, err := m.guard.identify(c)
	m.observe(c, err)
	return grant, err
}

func (m *mcpRefusals) observe(c caller, refusal error) {
	if refusal == nil {
		// Only a token fixes the problem without a restart.
		if _, sent := c.bearer(); sent {
			m.problem.Store(nil)
		}
		return
	}
	if fault.ReasonOf(refusal) != fault.Unauthenticated || !c.isLocal() {
		return
	}
	problem := m.describe(c)
	if problem == nil {
		return
	}
	if earlier := m.problem.Swap(problem); earlier == nil {
		m.log.Warn(problem.Message, "code", problem.Code, "remedy", problem.Remedy)
	}
}

// describe returns nil for a caller that is known not to be OpenClaw.
// Otherwise any user could make status ask the owner to admit them.
func (m *mcpRefusals) describe(c caller) *fault.Problem {
	const effect = ", so your agent lacks sideclaw's tools"
	user, err := c.remote.user()
	gatewayUID, gatewayErr := m.guard.gatewayUser()
	switch {
	case errors.Is(err, sockowner.ErrNotFound), err == nil && gatewayErr == nil && user.uid != gatewayUID:
		return nil
	case errors.Is(err, sockowner.ErrUnmapped) && !m.guard.RequireToken:
		return &fault.Problem{
			Code:    CodeTokenRefused,
			Message: "/mcp refused a caller from outside sideclaw's user namespace, most likely OpenClaw" + effect,
			Remedy:  "Set api.localUsers to none, run `sideclaw init`, which gives OpenClaw a token, and restart sideclaw.",
		}
	case err != nil || user.admitted || m.guard.RequireToken:
		return &fault.Problem{
			Code:    CodeTokenRefused,
			Message: "/mcp refused a caller with no valid token, most likely OpenClaw" + effect,
			Remedy: "Run `sideclaw init` with the settings that sideclaw runs with; it gives OpenClaw a token. " +
				"This problem clears at OpenClaw's next call.",
		}
	}
	change := fmt.Sprintf("%s (or api.localUsers), and restart sideclaw.", m.guard.settingWith(user.uid))
	if gatewayErr != nil {
		return &fault.Problem{
			Code:    CodeUserRefused,
			Message: fmt.Sprintf("/mcp refused the OS user %d, which may be OpenClaw's", user.uid),
			Remedy:  "Only if OpenClaw runs as that user: set " + change,
		}
	}
	return &fault.Problem{
		Code:    CodeUserRefused,
		Message: fmt.Sprintf("OpenClaw runs as the OS user %d, which the API refuses%s and skill", user.uid, effect),
		Remedy:  "Set " + change,
	}
}
