package setup

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/access"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/skill"
)

const (
	// OwnerServer is the name under which OpenClaw knows /mcp.
	OwnerServer = "sideclaw"
	// A delegation takes up to 190 s. A model whose call timed out would retry, and pay twice.
	leastTimeoutMs, timeoutMs = 200_000, 300_000
	// OpenClaw cannot renew a token. Changing the API secret revokes it.
	tokenLifetime = 10 * 365 * 24 * time.Hour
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
			e.unless(tokenHolds(api, sent), key+".headers.Authorization", bearer(token))
		} else {
			e.unless(sent == "" || !api.Secret.IsSet() || tokenHolds(api, sent), key+".headers.Authorization", nil)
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
	return api.RequireToken || api.Secret.IsSet() && localHost(api) != "127.0.0.1" && localHost(api) != "::1"
}

func tokenHolds(api config.API, token string) bool {
	grant, err := access.Verify(api.Secret, token)
	return err == nil && time.Until(grant.Expires) > 30*24*time.Hour
}

// AgentToken returns the token that the skill's scripts send, and whether the API will let them in.
func AgentToken(settings config.Settings) (token string, works bool) {
	data, _ := os.ReadFile(filepath.Join(settings.StateDir, skill.TokenFile))
	token = strings.TrimSpace(string(data))
	api := settings.API
	return token, tokenHolds(api, token) || !NeedsToken(api) && (token == "" || !api.Secret.IsSet())
}

func (s *session) planToken(p *plan) (err error) {
	var works bool
	if p.token, works = AgentToken(s.settings); works {
		return nil
	}
	path := filepath.Join(s.settings.StateDir, skill.TokenFile)
	p.token, err = access.Issue(s.settings.API.Secret, "openclaw", []access.Scope{access.Read, access.Search, access.Delegate, access.Post}, tokenLifetime)
	p.add(func() error {
		_ = os.Remove(path)
		return replace(path, p.token+"\n")
	}, "save a token for OpenClaw and the skill in %s", path)
	return err
}
