package doctor

import (
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/server"
	"github.com/sideclaw/sideclaw/server/access"
)

// checkLocalAccess looks at the files that let a local caller in. It runs after the check of the MCP servers.
func (e *checker) checkLocalAccess() {
	dir, api := e.settings.StateDir, e.settings.API
	for _, name := range []string{access.LocalKeyFile, statedir.TokenFile} {
		e.checkPrivate("token_exposed", filepath.Join(dir, name), "600")
	}
	reason := access.CheckLocalUsers(api.LocalUsers)
	if reason != nil && !api.RequireToken {
		e.ok("local_token", "local callers need a token, such as that in %s, because %v",
			filepath.Join(dir, statedir.TokenFile), reason)
	}
	// Status shows a refusal until OpenClaw calls again. Once init has given it a token, init is not the remedy.
	for i, finding := range e.report {
		if finding.Code == server.CodeTokenRefused && e.found("mcp") && setup.NeedsToken(api) {
			e.report[i].Level = Warning
			e.report[i].Remedy = "OpenClaw's settings now hold a valid token. " +
				"If this is still here after your agent's next turn, run `openclaw gateway restart`."
		}
	}
}
