package config

import "github.com/sideclaw/sideclaw/internal/config/source"

// HubPlugin is where openclaw.json has the settings of the Society AI plugin.
const HubPlugin = "plugins.entries.society-ai.config"

// Sections is the table of all settings but the networks', bound to the fields of s.
// After a change, run `go test ./internal/config -run TestReference -write-reference`.
func (s *Settings) Sections() []Section {
	gateway, guest, api, limits, log := &s.Gateway, &s.Guest, &s.API, &s.Limits, &s.Log
	daily := Between(0, 1_000_000_000)
	return []Section{{Path: []string{"gateway"}, Table: []Setting{
		{Key: "url", Variable: "OPENCLAW_GATEWAY_URL", Value: Value{read: gateway.readURL},
			Unset: "`ws://127.0.0.1:18789`, or as `openclaw.json` says", Doc: "Where OpenClaw listens"},
		{Key: "token", Variable: gatewayTokenVariable, Value: Value{IsSecret: true, read: gateway.readToken},
			Unset: "from `openclaw.json`", Doc: "Its token or password", Ask: Question{Text: "Its token or password"}},
		{Key: "agent", Variable: "SIDECLAW_AGENT", Value: Parsed(&gateway.Agent, parseAgent),
			Unset: "the gateway's default", Doc: "The agent for trusted senders"},
	}}, {Path: []string{"guest"}, Table: []Setting{
		{Key: "agent", Variable: "SIDECLAW_GUEST_AGENT", Value: Parsed(&guest.Agent, parseAgent),
			Default: "guest", Doc: "The agent for everyone else. Must differ from `gateway.agent`"},
		{Key: "tools", Variable: "SIDECLAW_GUEST_TOOLS", Value: List(&guest.Tools),
			Unset: "none", Doc: "Tools the guest may have beyond those of `/mcp/guest`"},
		{Key: "skills", Variable: "SIDECLAW_GUEST_SKILLS", Value: List(&guest.Skills),
			Unset: "none", Doc: "OpenClaw skills that `init` gives the guest"},
		{Key: "model", Variable: "SIDECLAW_GUEST_MODEL", Value: Parsed(&guest.Model, parseModel),
			Unset: "OpenClaw's", Doc: "The `provider/model` that `init` gives the guest, on the built-in runtime",
			Flag: "guest-model", Usage: "the `provider/model` that the guest runs, on OpenClaw's built-in runtime"},
		{Key: "mayDelegate", Variable: "SIDECLAW_GUEST_MAY_DELEGATE", Value: Switch(&guest.MayDelegate),
			Default: "false", Doc: "Let the guest delegate, which can cost money"},
	}}, {Path: []string{"api"}, plugin: HubPlugin, Table: []Setting{
		{Key: "host", Variable: "SIDECLAW_API_HOST", Value: Parsed(&api.Host, parseHost),
			Default: "127.0.0.1", Doc: "Beyond loopback it needs `secret`", Flag: "host"},
		{Key: "port", Variable: "SOCIETY_AI_API_PORT", Plugin: "apiPort", Value: Parsed(&api.Port, Between(0, maxPort)),
			Default: "19791", Doc: "When taken, the default moves up and a port you set is an error. `0` picks a free one",
			Flag: "port", Usage: "the API's `port` (default 19791, or the next free one)"},
		{Key: "secret", Variable: "SIDECLAW_API_SECRET", Value: Secret(&api.Secret, parseAPISecret),
			Doc: "Signs callers' tokens. At least 32 bytes"},
		{Key: "localUsers", Variable: "SIDECLAW_API_LOCAL_USERS", Value: Value{IsList: true, read: api.readLocalUsers},
			Unset: "sideclaw's own user and root; in a Kubernetes pod, also OpenClaw's",
			Doc: "The OS users that [need no token](security.md#local-callers), by name or numeric id. " +
				"It replaces the default. Linux only, except for `none`, which admits nobody"},
		{Key: "requireToken", Variable: "SIDECLAW_API_REQUIRE_TOKEN", Value: Switch(&api.RequireToken),
			Default: "false", Doc: "Demand a token signed with `secret` from local callers too"},
		{Key: "tlsCertFile", Variable: "SIDECLAW_TLS_CERT_FILE", Value: filePath(&api.TLSCertFile),
			Doc: "Serve TLS with this certificate. It needs `tlsKeyFile`"},
		{Key: "tlsKeyFile", Variable: "SIDECLAW_TLS_KEY_FILE", Value: filePath(&api.TLSKeyFile),
			Doc: "The key of `tlsCertFile`"},
		{Key: "telemetryAddress", Variable: "SIDECLAW_TELEMETRY_ADDRESS", Value: Parsed(&api.TelemetryAddress, parseAddress),
			Doc: "A separate `host:port` for probes and metrics"},
	}}, {Path: []string{"limits"}, Table: []Setting{
		{Key: "concurrentTurns", Variable: "SIDECLAW_CONCURRENT_TURNS", Value: Parsed(&limits.ConcurrentTurns, Between(1, 1000)),
			Default: "6", Doc: "Turns that run at once, 1 to 1,000"},
		{Key: "queuedTasks", Variable: "SIDECLAW_QUEUED_TASKS", Value: Parsed(&limits.QueuedTasks, Between(1, 1_000_000)),
			Default: "10000", Doc: "Tasks accepted and unfinished, 1 to 1,000,000"},
		{Key: "turnTimeout", Variable: "SIDECLAW_TURN_TIMEOUT", Value: Parsed(&limits.TurnTimeout, parseTimeout),
			Default: "10m", Doc: "Bounds a run, and the wait for an absent gateway. Up to `24h`; a bare number is seconds"},
		{Key: "guestTurnsPerDay", Variable: "SIDECLAW_GUEST_TURNS_PER_DAY", Value: Parsed(&limits.GuestTurnsPerDay, daily),
			Default: "5000", Doc: "`0` allows none"},
		{Key: "delegationsPerDay", Variable: "SIDECLAW_DELEGATIONS_PER_DAY", Value: Parsed(&limits.DelegationsPerDay, daily),
			Default: "200", Doc: "`0` allows none"},
	}}, {Path: []string{"log"}, Table: []Setting{
		{Key: "level", Variable: "SIDECLAW_LOG_LEVEL", Value: Parsed(&log.Level, parseLevel),
			Default: "info", Doc: "`debug`, `info`, `warn` or `error`"},
		{Key: "format", Variable: "SIDECLAW_LOG_FORMAT", Value: Parsed(&log.Format, OneOf("auto", "json", "text")),
			Default: "auto", Doc: "`json`, `text`, or `auto` for text on a terminal and JSON elsewhere"},
		{Key: "messageText", Variable: "SIDECLAW_LOG_MESSAGE_TEXT", Value: Switch(&log.MessageText),
			Default: "false", Doc: "Log the start of each message and answer"},
	}}}
}

// Table returns every section, with that of each network's default account first.
func Table(networks []*Network) (sections []Section) {
	for _, network := range networks {
		sections = append(sections, network.Account(DefaultAccount).Section())
	}
	return append(sections, new(Settings).Sections()...)
}

// checkTogether applies the rules that span several rows.
func (l *loader) checkTogether(s *Settings) {
	s.API.PortIsExplicit = l.chosen["api.port"].origin < fromPlugin
	if !l.chosen["api.secret"].IsSet() {
		const needsSecret = "needs an API secret: set SIDECLAW_API_SECRET or api.secret"
		if s.API.Host != "" && !isLoopback(s.API.Host) {
			l.Wrong(l.chosen["api.host"].Node, "listening beyond loopback "+needsSecret)
		}
		if s.API.RequireToken {
			l.Wrong(l.chosen["api.requireToken"].Node, needsSecret)
		}
	}
	if !l.hasTLS() {
		s.API.TLSCertFile, s.API.TLSKeyFile = "", ""
	}
	if s.Guest.Agent == s.Gateway.Agent {
		blamed := l.chosen["guest.agent"]
		if blamed.origin == fromDefault {
			blamed = l.chosen["gateway.agent"]
		}
		l.Wrong(blamed.Node, "guest.agent and gateway.agent must differ, or strangers would get the owner's agent")
	}
}

// hasTLS reports whether both files are named and can be read.
func (l *loader) hasTLS() bool {
	cert, key := l.chosen["api.tlsCertFile"].Node, l.chosen["api.tlsKeyFile"].Node
	if cert.IsSet() != key.IsSet() {
		l.Wrong(source.First(cert, key),
			"TLS needs both SIDECLAW_TLS_CERT_FILE (api.tlsCertFile) and SIDECLAW_TLS_KEY_FILE (api.tlsKeyFile)")
	}
	usable := cert.IsSet() && key.IsSet()
	for _, file := range []source.Node{cert, key} {
		if _, err := source.ReadNamedFile(l.Path(file)); err != nil && file.IsSet() {
			l.Wrong(file, "%v", err)
			usable = false
		}
	}
	return usable
}
