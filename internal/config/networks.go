package config

import (
	"fmt"
	"slices"
	"strings"
)

const (
	defaultHubURL = "wss://api.societyai.com/ws/agents"
	hubSocketPath = "/ws/agents"
	// EnvAccount is the relay account that the ARP_ variables describe.
	EnvAccount  = "default"
	maxAccounts = 1000
)

func (l *loader) hubPlugin() node {
	return l.openclaw.get("plugins", "entries", "society-ai", "config")
}

func (l *loader) isEnabled(switches ...node) bool {
	enabled := true
	set(l, &enabled, parseBool, switches...)
	return enabled
}

func (l *loader) hub() *Hub {
	own, plugin := l.own.get("hub"), l.hubPlugin()
	if !l.isEnabled(own.get("enabled")) {
		return nil
	}
	hub := &Hub{Visibility: "private"}
	var key node
	hub.APIKey, key = l.secret(parseLine, l.envSecret("SOCIETY_AI_API_KEY"), ownSecret(own, "apiKey"), openclawSecret(plugin.get("apiKey")))
	name := set(l, &hub.AgentName, parseHubName, l.env("SOCIETY_AI_AGENT_NAME"), own.get("agentName"), plugin.get("agentName"))
	if first(key, name, own.get("enabled")).value == nil {
		return nil
	}
	l.missing(key, own.get("apiKey"), "SOCIETY_AI_API_KEY")
	l.missing(name, own.get("agentName"), "SOCIETY_AI_AGENT_NAME")
	hub.URL, hub.APIURL = l.hubURLs(
		[2]node{l.env("SOCIETY_AI_HUB_URL"), l.env("SOCIETY_AI_API_URL")},
		[2]node{own.get("hubUrl"), own.get("apiUrl")},
		[2]node{plugin.get("hubUrl"), plugin.get("apiUrl")},
		[2]node{{value: defaultHubURL}},
	)
	set(l, &hub.Visibility, oneOf("private", "shared", "public"), l.env("SOCIETY_AI_VISIBILITY"), own.get("visibility"))
	hub.TrustedUsers = l.list(l.env("SOCIETY_AI_TRUSTED_USERS"), own.get("trustedUsers"))
	return hub
}

// hubURLs takes both addresses from the first source that has either, so that
// pointing one at a test hub cannot leave the other at the live one.
func (l *loader) hubURLs(sources ...[2]node) (socket, rest string) {
	for _, pair := range sources {
		if first(set(l, &socket, parseNetworkURL, pair[0]), set(l, &rest, parseNetworkURL, pair[1])).isSet() {
			break
		}
	}
	if socket == "" && rest != "" {
		socket = rest + hubSocketPath
	}
	if socket == "" {
		return "", ""
	}
	origin := strings.Join(strings.SplitN(socket+"/", "/", 4)[:3], "/")
	if socket == origin {
		socket += hubSocketPath
	}
	if rest == "" {
		var hasUsualPath bool
		if rest, hasUsualPath = strings.CutSuffix(socket, hubSocketPath); !hasUsualPath || len(rest) < len(origin) {
			rest = origin
		}
	}
	return socket, "http" + strings.TrimPrefix(rest, "ws")
}

func (l *loader) hasEnvAccount() bool {
	return first(l.env("ARP_RELAY_URL"), l.env("ARP_AGENT_ID")).isSet() || l.envSecret("ARP_TOKEN").isSet()
}

func (l *loader) relays() (relays []Relay) {
	own, channel := l.own.get("relays"), l.openclaw.get("channels", "arp")
	names := own.keys()
	if accounts := channel.get("accounts").asObject(); l.isEnabled(channel.get("enabled")) {
		if accounts.broken != nil {
			l.add(*accounts.broken)
		}
		names = append(names, accounts.keys()...)
	}
	if l.hasEnvAccount() {
		names = append(names, EnvAccount)
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > maxAccounts {
		l.add(Problem{"relays", fmt.Sprintf("there are more than %d accounts", maxAccounts)})
		return nil
	}
	holders := map[[2]string]string{}
	for _, name := range names {
		own, plugin := own.get(name), channel.get("accounts", name)
		enabled := l.isEnabled(own.get("enabled"), plugin.get("enabled"))
		if !enabled || !own.get("enabled").isSet() && !l.isEnabled(channel.get("enabled")) {
			continue
		}
		if !isPlainName(name) {
			l.add(Problem{own.key, "an account's name must be 1 to 64 bytes of printable text"})
			continue
		}
		relay := l.relay(name, own, plugin)
		identity := [2]string{relay.URL, relay.AgentID}
		if holder, taken := holders[identity]; taken && relay.URL != "" && relay.AgentID != "" {
			l.add(Problem{own.key, fmt.Sprintf("is the same agent on the same relay as account %q, and each would push the other off; disable one", holder)})
		}
		holders[identity] = name
		relays = append(relays, relay)
	}
	return relays
}

func (l *loader) relay(name string, own, plugin node) Relay {
	// Other accounts have no variables.
	env := func(string) node { return node{} }
	var envToken secretSource
	if name == EnvAccount {
		env, envToken = l.env, l.envSecret("ARP_TOKEN")
	}
	pick := func(variable, key string) node { return first(env(variable), own.get(key), plugin.get(key)) }

	relay := Relay{Account: name}
	var token node
	url := set(l, &relay.URL, parseNetworkURL, pick("ARP_RELAY_URL", "relayUrl"))
	relay.Token, token = l.secret(parseLine, envToken, ownSecret(own, "token"), openclawSecret(plugin.get("token")))
	agent := set(l, &relay.AgentID, parseLine, pick("ARP_AGENT_ID", "agentId"))
	l.missing(url, own.get("relayUrl"), env("ARP_RELAY_URL").key)
	l.missing(token, own.get("token"), env("ARP_TOKEN").key)
	l.missing(agent, own.get("agentId"), env("ARP_AGENT_ID").key)
	set(l, &relay.AgentUUID, parseUUID, pick("ARP_AGENT_UUID", "agentUuid"))
	relay.Channels = l.channels(pick("ARP_CHANNELS", "channels"))
	relay.TrustedChannels = l.channels(env("ARP_TRUSTED_CHANNELS"), own.get("trustedChannels"))
	set(l, &relay.JoinUnasked, parseBool, env("ARP_JOIN_UNASKED"), own.get("joinUnasked"))
	return relay
}

func (l *loader) channels(candidates ...node) []string {
	channels := l.list(candidates...)
	for i, channel := range channels {
		if id, err := parseUUID(channel); err == nil {
			channels[i] = id
		}
	}
	return channels
}
