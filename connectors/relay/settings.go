package relay

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/google/uuid"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Settings is one account on an ARP relay.
type Settings struct {
	Account string
	// URL is the ws or wss base, without a trailing slash.
	URL   string
	Token secret.Secret
	// AgentID is the agent's name. AgentUUID is looked up when it is empty.
	AgentID, AgentUUID string
	// Channels is an allow-list; empty means all. UUIDs here are lower-case.
	Channels        []string
	TrustedChannels []string
	// JoinUnasked lets the agent answer talk that does not mention it.
	JoinUnasked bool
}

// Description is a relay as it is known to the settings, init, doctor and status.
var Description = &config.Network{
	Kind: "relay", Title: "ARP relay", Invitation: "Join an ARP relay?", Credential: "token",
	Key: "relays", HasAccounts: true, Plugin: "channels.arp", Define: define,
}

func define(account string) config.Definition {
	s := &Settings{Account: account}
	table := []config.Setting{
		{Key: "relayUrl", Variable: "ARP_RELAY_URL", Plugin: "relayUrl", Value: config.Parsed(&s.URL, config.ParseNetworkURL),
			Required: true, Doc: "The relay's base URL",
			Flag: "relay-url", Usage: "the relay's `URL`", Ask: config.Question{Text: "The relay's URL"}},
		{Key: "agentId", Variable: "ARP_AGENT_ID", Plugin: "agentId", Value: config.Parsed(&s.AgentID, config.ParseLine),
			Required: true, Doc: "The agent's name", Flag: "relay-agent", Usage: "the agent's `name` on the relay",
			Ask: config.Question{Text: "The agent's name on the relay", Again: true}},
		{Key: "token", Variable: "ARP_TOKEN", Plugin: "token", Value: config.Secret(&s.Token, config.ParseLine),
			Required: true, Doc: "The agent's token", Ask: config.Question{Text: "Token"}},
		{Key: "agentUuid", Variable: "ARP_AGENT_UUID", Plugin: "agentUuid", Value: config.Parsed(&s.AgentUUID, parseUUID),
			Unset: "looked up", Doc: "The agent's UUID"},
		{Key: "channels", Variable: "ARP_CHANNELS", Plugin: "channels", Value: config.List(&s.Channels),
			Unset: "all", Doc: "The only channel ids to serve. The old plugin ignored this key"},
		{Key: "trustedChannels", Variable: "ARP_TRUSTED_CHANNELS", Value: config.List(&s.TrustedChannels),
			Unset: "none", Doc: "Channels whose every member gets your own agent",
			Flag: "trusted-channels", Usage: "relay channel `ids` that get your own agent, separated by commas",
			Ask: config.AskTrusted("Channel ids (UUIDs)",
				"Channels get the guest unless you trust every member, present and future.", uuid.Validate)},
		{Key: "joinUnasked", Variable: "ARP_JOIN_UNASKED", Value: config.Switch(&s.JoinUnasked),
			Default: "false", Doc: "Answer talk that does not mention the agent"},
	}
	return config.Definition{
		Table: table, Settings: s,
		Finish:  func(earlier []config.Account) error { return finishSettings(s, earlier) },
		Connect: func(log *slog.Logger) task.Connector { return New(*s, log) },
		Note: func() string {
			if len(s.Channels) == 0 {
				return ""
			}
			const note = "Only the %d channels listed in `channels` are served. The old plugin ignored that list."
			return fmt.Sprintf(note, len(s.Channels))
		},
	}
}

func parseUUID(text string) (string, error) {
	if !isUUID(text) {
		return "", errors.New("must be a UUID")
	}
	return canonical(text), nil
}

// finishSettings lower-cases the channels' UUIDs, and refuses an identity that an earlier account has.
func finishSettings(s *Settings, earlier []config.Account) error {
	for _, channels := range [][]string{s.Channels, s.TrustedChannels} {
		for i, channel := range channels {
			channels[i] = canonical(channel)
		}
	}
	same := slices.IndexFunc(earlier, func(account config.Account) bool {
		other := account.Settings.(*Settings)
		return other.URL == s.URL && other.AgentID == s.AgentID
	})
	if same < 0 || s.URL == "" || s.AgentID == "" {
		return nil
	}
	return fmt.Errorf("is the same agent on the same relay as account %q, and each would push the other off; disable one",
		earlier[same].Name)
}
