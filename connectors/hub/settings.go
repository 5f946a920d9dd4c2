package hub

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/version"
)

const socketPath = "/ws/agents"

// Settings is the agent's identity on the Society AI hub.
type Settings struct {
	APIKey    secret.Secret
	AgentName string
	// URL is the WebSocket endpoint; APIURL is the REST base, without a trailing slash.
	URL, APIURL  string
	Visibility   string
	TrustedUsers []string
}

// Description is the hub as it is known to the settings, init, doctor and status.
var Description = &config.Network{
	Kind: "hub", Title: "Society AI hub", Invitation: "Join the Society AI hub?", Credential: "API key",
	Key: "hub", Plugin: config.HubPlugin, Define: define,
}

func define(string) config.Definition {
	s := &Settings{}
	table := []config.Setting{
		{Key: "apiKey", Variable: "SOCIETY_AI_API_KEY", Plugin: "apiKey", Value: config.Secret(&s.APIKey, config.ParseLine),
			Required: true, Doc: "The Society AI API key", Ask: config.Question{Text: "API key"}},
		{Key: "agentName", Variable: "SOCIETY_AI_AGENT_NAME", Plugin: "agentName", Value: config.Parsed(&s.AgentName, parseName),
			Required: true, Doc: "The registered name: up to 63 of `a-z 0-9 . _ -`",
			Flag: "agent-name", Usage: "the agent's `name` on the hub", Ask: config.Question{Text: "The agent's name on the hub"}},
		// As partners, one URL cannot be pointed at a test hub and leave the other at the live one.
		{Key: "hubUrl", Variable: "SOCIETY_AI_HUB_URL", Plugin: "hubUrl", Value: config.Parsed(&s.URL, config.ParseNetworkURL),
			Partner: "apiUrl", Default: "wss://api.societyai.com/ws/agents", Doc: "The socket. A URL with no path gets `/ws/agents`",
			Flag: "hub-url", Usage: "the `URL` of a hub other than Society AI's own"},
		{Key: "apiUrl", Variable: "SOCIETY_AI_API_URL", Plugin: "apiUrl", Value: config.Parsed(&s.APIURL, config.ParseNetworkURL),
			Partner: "hubUrl", Default: "https://api.societyai.com", Doc: "The REST base"},
		{Key: "visibility", Variable: "SOCIETY_AI_VISIBILITY",
			Value:   config.Parsed(&s.Visibility, config.OneOf("private", "shared", "public")),
			Default: "private", Doc: "`private`, `shared` or `public`",
			Flag: "visibility", Usage: "`who` may find the agent on the hub: private (the default), shared or public",
			Ask: config.Question{Text: "Who may find the agent: private, shared or public"}},
		{Key: "trustedUsers", Variable: "SOCIETY_AI_TRUSTED_USERS", Value: config.List(&s.TrustedUsers),
			Unset: "none", Doc: "User ids that get your own agent, with its tools, and not the guest",
			Flag: "trusted-users", Usage: "hub user `ids` that get your own agent, separated by commas",
			Ask: config.AskTrusted("User ids", "You always get your own agent. Other hub users get the guest unless you trust them.", nil)},
	}
	return config.Definition{
		Table: table, Settings: s,
		Finish:  func([]config.Account) error { deriveURLs(s); return nil },
		Connect: func(log *slog.Logger) task.Connector { return New(*s, version.String(), log) },
		Registration: &config.Registration{
			NameKey: "agentName", RemovedCode: "hub_agent_removed",
			Register: func(ctx context.Context, description string) error { return createAgent(ctx, *s, description) },
		},
	}
}

var agentName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

func parseName(text string) (string, error) {
	if !agentName.MatchString(text) || len(text) > 63 {
		return "", errors.New("must be 1 to 63 lower-case letters, digits, dots, dashes or underscores, " +
			"starting with a letter or digit")
	}
	return text, nil
}

// deriveURLs works out the address that was not given. Both come as WebSocket URLs.
func deriveURLs(s *Settings) {
	socket := cmp.Or(s.URL, s.APIURL+socketPath)
	scheme, address, _ := strings.Cut(socket, "://")
	host, _, hasPath := strings.Cut(address, "/")
	if !hasPath {
		socket += socketPath
	}
	path, isUsual := strings.CutSuffix(address[len(host):], socketPath)
	if !isUsual {
		path = ""
	}
	s.URL = socket
	s.APIURL = "http" + strings.TrimPrefix(cmp.Or(s.APIURL, scheme+"://"+host+path), "ws")
}

// createAgent creates the agent on the hub, with one skill.
func createAgent(ctx context.Context, s Settings, description string) error {
	type skill struct {
		ID          string `json:"id"`
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	agent := struct {
		Name        string  `json:"name"`
		DisplayName string  `json:"display_name"`
		Description string  `json:"description"`
		Visibility  string  `json:"visibility"`
		Skills      []skill `json:"skills"`
	}{s.AgentName, s.AgentName, description, s.Visibility, []skill{{"chat", "Chat", description}}}
	key, err := s.APIKey.Reveal()
	if err != nil {
		return err
	}
	client := wire.NewClient()
	defer client.DropIdle()
	url := s.APIURL + "/api/v1/self-hosted/agents"
	_, err = client.Do(ctx, wire.Request{Method: http.MethodPost, URL: url, Bearer: key, Body: agent})
	return err
}
