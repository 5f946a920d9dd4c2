package setup

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/server/access"
)

const (
	// OwnerServer is the name under which OpenClaw knows /mcp.
	OwnerServer = "sideclaw"
	// A delegation takes up to 190 s. A model whose call timed out would retry, and pay twice.
	leastTimeoutMs, timeoutMs = 200_000, 300_000
)

type mcpServer struct {
	URL       string            `json:"url"`
	Transport string            `json:"transport"`
	TimeoutMs float64           `json:"requestTimeoutMs"`
	Enabled   *bool             `json:"enabled"`
	Headers   map[string]string `json:"headers"`
}

// bearer is an Authorization header that holds this token.
type bearer string

// MarshalText is for the patch alone; what is shown of an edit is masked first.
func (b bearer) MarshalText() ([]byte, error) { return []byte("Bearer " + b), nil }

// ServerEdits is what it takes to register both MCP servers on a port. token is for an API that needs one.
func (o *OpenClaw) ServerEdits(port int, token string) []Edit {
	var e edits
	api := o.settings.API
	for _, server := range [][2]string{{OwnerServer, "/mcp"}, {openclaw.GuestServer, "/mcp/guest"}} {
		key, have, url := "mcp.servers."+server[0], o.file.MCP.Servers[server[0]], APIURL(api, port)+server[1]
		e.unless(strings.Replace(have.URL, "//localhost:", "//127.0.0.1:", 1) == url, key+".url", url)
		e.unless(have.Transport == "streamable-http", key+".transport", "streamable-http")
		e.unless(have.TimeoutMs >= leastTimeoutMs, key+".requestTimeoutMs", timeoutMs)
		e.unless(have.Enabled == nil || *have.Enabled, key+".enabled", true)
		// With a secret set, the API refuses a stale token even where it needs none.
		sent := strings.TrimPrefix(have.Headers["Authorization"], "Bearer ")
		if NeedsToken(api) {
			e.unless(tokenHolds(o.settings, sent), key+".headers.Authorization", bearer(token))
		} else {
			e.unless(sent == "" || !api.Secret.IsSet() || tokenHolds(o.settings, sent), key+".headers.Authorization", nil)
		}
	}
	return e
}

// localHost is the address at which this machine reaches the API.
func localHost(api config.API) string {
	if api.Host == "localhost" || net.ParseIP(api.Host).IsUnspecified() {
		return "127.0.0.1"
	}
	return api.Host
}

// APIURL is where this machine reaches the API on a port.
func APIURL(api config.API, port int) string {
	scheme := "http"
	if api.TLSCertFile != "" {
		scheme = "https"
	}
	return fmt.Sprintf("%s://%s", scheme, net.JoinHostPort(localHost(api), strconv.Itoa(port)))
}

// NeedsToken reports whether the API asks OpenClaw for a token.
func NeedsToken(api config.API) bool {
	return needsSecret(api) || access.CheckLocalUsers(api.LocalUsers) != nil
}

// needsSecret reports whether the API takes from OpenClaw only a token that the API secret signed.
func needsSecret(api config.API) bool {
	return api.RequireToken || api.Secret.IsSet() && localHost(api) != "127.0.0.1" && localHost(api) != "::1"
}

func tokenHolds(settings config.Settings, token string) bool {
	return access.IsLasting(settings.API.Secret, token) ||
		!needsSecret(settings.API) && access.IsLasting(access.LocalKey(settings.StateDir), token)
}

// AgentToken returns the token that the skill's scripts send, and whether the API will let them in.
func AgentToken(settings config.Settings) (token string, works bool) {
	token = statedir.Token(settings.StateDir)
	api := settings.API
	return token, tokenHolds(settings, token) || !NeedsToken(api) && (token == "" || !api.Secret.IsSet())
}

func (s *session) planToken(p *plan) (err error) {
	var works bool
	p.token, works = AgentToken(s.Settings)
	if works {
		return nil
	}
	p.token, err = access.IssueAgentToken(s.planSigningKey(p))
	s.planStateFile(p, statedir.TokenFile, p.token, "a token for OpenClaw and the skill")
	return err
}

// planSigningKey returns the API secret, or else the state folder's key. It plans to make that if serve has not yet.
func (s *session) planSigningKey(p *plan) secret.Secret {
	switch {
	case s.API.Secret.IsSet():
		return s.API.Secret
	case access.HasLocalKey(s.StateDir):
		return access.LocalKey(s.StateDir)
	}
	key := access.NewLocalKey()
	s.planStateFile(p, access.LocalKeyFile, key, "a key for local callers' tokens")
	return secret.Literal(key)
}

func (s *session) planStateFile(p *plan, name, line, what string) {
	write := func() error { return statedir.WriteLine(s.StateDir, name, line) }
	p.add(write, "save %s in %s", what, filepath.Join(s.StateDir, name))
}
