// Package config works out what was asked for: flags, then the environment,
// then sideclaw's own file, then openclaw.json.
package config

import (
	"log/slog"
	"time"

	"github.com/sideclaw/sideclaw/internal/secret"
)

// Settings is the complete, checked configuration of one sideclaw.
type Settings struct {
	// StateDir holds the journal, the device key and the API's address.
	StateDir string
	API      API
	// Networks are all that could be configured, and Accounts the enabled accounts on them, in that order.
	Networks []*Network
	Accounts []Account
	Gateway  Gateway
	Guest    Guest
	Limits   Limits
	Log      Log
	// Files and OldPlugins say what Load found on its way.
	Files      Files
	OldPlugins OldPlugins
}

// Files says where settings were looked for. A path is empty when it depends
// on a home folder and there is none.
type Files struct {
	Own, OpenClaw, OpenClawStateDir Path
}

// Path is an absolute path, and whether anything is there.
type Path struct {
	Path   string
	Exists bool
}

// OldPlugins is what openclaw.json says of the plugins that sideclaw replaces.
type OldPlugins struct {
	SocietyAI, ARP Plugin
	// ARPChannel reports whether channels.arp is present.
	ARPChannel bool
}

// Plugin is one entry of plugins.entries.
type Plugin struct {
	// Enabled means present, and not turned off by its own switch,
	// plugins.enabled, plugins.allow or plugins.deny.
	Present, Enabled bool
}

// API says where the services listen and who may call them.
type API struct {
	Host string
	// Port 0 asks the system for a free port.
	Port int
	// PortIsExplicit makes a taken port an error instead of a reason to move up.
	PortIsExplicit bool
	// Secret signs the tokens of callers that are not local.
	Secret secret.Secret
	// RequireToken demands a token from local callers too.
	RequireToken bool
	// LocalUsers holds the sorted ids of the OS users that may call from loopback without a token.
	LocalUsers []uint32
	// AdmitGatewayUser adds the user that listens at the gateway's loopback address. It is the default in a
	// Kubernetes pod, where OpenClaw is another user by design, and gets every message in any case.
	AdmitGatewayUser bool
	// TLSCertFile and TLSKeyFile are both set or both empty.
	TLSCertFile, TLSKeyFile string
	// TelemetryAddress, a host:port, serves probes and metrics apart from the API.
	TelemetryAddress string
}

// Gateway says how to reach OpenClaw.
type Gateway struct {
	URL string
	// Token is the gateway's shared secret, be it a token or a password.
	Token secret.Secret
	// Agent serves trusted senders. Empty means the gateway's default agent.
	Agent string
	// TLSCertFile is the certificate that a local gateway serves, when URL was
	// worked out from openclaw.json and TLS is on. It is usually self-signed,
	// so a client should compare it and not look for an authority. The gateway
	// may not have written it yet.
	TLSCertFile string
}

// Guest describes the restricted agent that serves everyone else.
type Guest struct {
	Agent string
	// Tools are what the owner allows beyond those of /mcp/guest.
	Tools []string
	// Skills are the OpenClaw skills that init gives the guest.
	Skills []string
	// Model, a provider/model, is the one that init gives the guest. Empty leaves OpenClaw's choice.
	Model       string
	MayDelegate bool
}

// Limits are the bounds that the owner can change.
type Limits struct {
	// ConcurrentTurns is the size of the pool that conversations share.
	ConcurrentTurns int
	// QueuedTasks bounds the tasks that are accepted and not yet finished.
	QueuedTasks int
	// TurnTimeout bounds a run, and also the wait for an absent gateway.
	TurnTimeout time.Duration
	// A daily cap of 0 allows none.
	GuestTurnsPerDay, DelegationsPerDay int
}

// Log says what is logged and how.
type Log struct {
	Level slog.Level
	// Format is "json", "text", or "auto" for text on a terminal and JSON elsewhere.
	Format string
	// MessageText adds the start of each message and answer to the log.
	MessageText bool
}
