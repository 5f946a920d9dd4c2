package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// File is sideclaw's own file as it is written: ${VAR} is not expanded, secret
// files are not read, and a zero field is absent. It holds secrets in the
// clear, so do not log it. An env tag names the variable that [Gather] takes in.
type File struct {
	Hub     HubFile              `json:"hub,omitzero"`
	Relays  map[string]RelayFile `json:"relays,omitzero"`
	Gateway GatewayFile          `json:"gateway,omitzero"`
	API     APIFile              `json:"api,omitzero"`
	Guest   GuestFile            `json:"guest,omitzero"`
	Limits  LimitsFile           `json:"limits,omitzero"`
	Log     LogFile              `json:"log,omitzero"`
}

// HubFile is the written form of [Hub].
type HubFile struct {
	Enabled      Value[bool]     `json:"enabled,omitzero"`
	APIKey       string          `json:"apiKey,omitzero" env:"SOCIETY_AI_API_KEY"`
	APIKeyFile   string          `json:"apiKeyFile,omitzero" env:"SOCIETY_AI_API_KEY_FILE"`
	AgentName    string          `json:"agentName,omitzero" env:"SOCIETY_AI_AGENT_NAME"`
	HubURL       string          `json:"hubUrl,omitzero" env:"SOCIETY_AI_HUB_URL"`
	APIURL       string          `json:"apiUrl,omitzero" env:"SOCIETY_AI_API_URL"`
	Visibility   string          `json:"visibility,omitzero" env:"SOCIETY_AI_VISIBILITY"`
	TrustedUsers Value[[]string] `json:"trustedUsers,omitzero" env:"SOCIETY_AI_TRUSTED_USERS"`
}

// RelayFile is the written form of [Relay].
type RelayFile struct {
	Enabled         Value[bool]     `json:"enabled,omitzero"`
	RelayURL        string          `json:"relayUrl,omitzero" env:"ARP_RELAY_URL"`
	Token           string          `json:"token,omitzero" env:"ARP_TOKEN"`
	TokenFile       string          `json:"tokenFile,omitzero" env:"ARP_TOKEN_FILE"`
	AgentID         string          `json:"agentId,omitzero" env:"ARP_AGENT_ID"`
	AgentUUID       string          `json:"agentUuid,omitzero" env:"ARP_AGENT_UUID"`
	Channels        Value[[]string] `json:"channels,omitzero" env:"ARP_CHANNELS"`
	TrustedChannels Value[[]string] `json:"trustedChannels,omitzero" env:"ARP_TRUSTED_CHANNELS"`
	JoinUnasked     Value[bool]     `json:"joinUnasked,omitzero" env:"ARP_JOIN_UNASKED"`
}

// GatewayFile is the written form of [Gateway].
type GatewayFile struct {
	URL       string `json:"url,omitzero" env:"OPENCLAW_GATEWAY_URL"`
	Token     string `json:"token,omitzero" env:"OPENCLAW_GATEWAY_TOKEN"`
	TokenFile string `json:"tokenFile,omitzero" env:"OPENCLAW_GATEWAY_TOKEN_FILE"`
	Agent     string `json:"agent,omitzero" env:"SIDECLAW_AGENT"`
}

// APIFile is the written form of [API].
type APIFile struct {
	Host             string          `json:"host,omitzero" env:"SIDECLAW_API_HOST"`
	Port             Value[int]      `json:"port,omitzero" env:"SOCIETY_AI_API_PORT"`
	Secret           string          `json:"secret,omitzero" env:"SIDECLAW_API_SECRET"`
	SecretFile       string          `json:"secretFile,omitzero" env:"SIDECLAW_API_SECRET_FILE"`
	RequireToken     Value[bool]     `json:"requireToken,omitzero" env:"SIDECLAW_API_REQUIRE_TOKEN"`
	LocalUsers       Value[[]string] `json:"localUsers,omitzero" env:"SIDECLAW_API_LOCAL_USERS"`
	TLSCertFile      string          `json:"tlsCertFile,omitzero" env:"SIDECLAW_TLS_CERT_FILE"`
	TLSKeyFile       string          `json:"tlsKeyFile,omitzero" env:"SIDECLAW_TLS_KEY_FILE"`
	TelemetryAddress string          `json:"telemetryAddress,omitzero" env:"SIDECLAW_TELEMETRY_ADDRESS"`
}

// GuestFile is the written form of [Guest].
type GuestFile struct {
	Agent       string          `json:"agent,omitzero" env:"SIDECLAW_GUEST_AGENT"`
	Tools       Value[[]string] `json:"tools,omitzero" env:"SIDECLAW_GUEST_TOOLS"`
	Skills      Value[[]string] `json:"skills,omitzero" env:"SIDECLAW_GUEST_SKILLS"`
	Model       string          `json:"model,omitzero" env:"SIDECLAW_GUEST_MODEL"`
	MayDelegate Value[bool]     `json:"mayDelegate,omitzero" env:"SIDECLAW_GUEST_MAY_DELEGATE"`
}

// LimitsFile is the written form of [Limits].
type LimitsFile struct {
	ConcurrentTurns   Value[int] `json:"concurrentTurns,omitzero" env:"SIDECLAW_CONCURRENT_TURNS"`
	QueuedTasks       Value[int] `json:"queuedTasks,omitzero" env:"SIDECLAW_QUEUED_TASKS"`
	TurnTimeout       string     `json:"turnTimeout,omitzero" env:"SIDECLAW_TURN_TIMEOUT"`
	GuestTurnsPerDay  Value[int] `json:"guestTurnsPerDay,omitzero" env:"SIDECLAW_GUEST_TURNS_PER_DAY"`
	DelegationsPerDay Value[int] `json:"delegationsPerDay,omitzero" env:"SIDECLAW_DELEGATIONS_PER_DAY"`
}

// LogFile is the written form of [Log].
type LogFile struct {
	Level       string      `json:"level,omitzero" env:"SIDECLAW_LOG_LEVEL"`
	Format      string      `json:"format,omitzero" env:"SIDECLAW_LOG_FORMAT"`
	MessageText Value[bool] `json:"messageText,omitzero" env:"SIDECLAW_LOG_MESSAGE_TEXT"`
}

// Value is a switch, number or list in a [File]. The zero value is absent.
type Value[T bool | int | []string] struct {
	// Typed is the value when it is written as its own type.
	Typed *T
	// Text is the value when it is written otherwise, such as "${PORT}" or "a, b".
	Text string
}

// ValueOf returns a Value that holds v.
func ValueOf[T bool | int | []string](v T) Value[T] { return Value[T]{Typed: &v} }

// MarshalJSON writes the value in the form that it has.
func (v Value[T]) MarshalJSON() ([]byte, error) {
	// A nil list would be null, which means absent.
	if list, _ := any(v.Typed).(*[]string); list != nil && *list == nil {
		return []byte("[]"), nil
	}
	if v.Typed != nil {
		return json.Marshal(v.Typed)
	}
	return json.Marshal(v.Text)
}

// ReadFile reads sideclaw's own file. One that does not exist is empty. The
// error is a [Problems]; writing the File back after it would lose those parts.
func ReadFile(path string) (File, error) {
	var r report
	file := r.decodeFile(readNode(path))
	return file, r.err()
}

// WriteFile replaces the file in one step, readable by its owner only, and
// makes its folder if need be. It writes plain JSON, so a file that had
// comments or other JSON5 is first copied to path + ".bak".
func WriteFile(path string, file File) error {
	data, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(bytes.TrimSpace(old)) > 0 && !json.Valid(old) {
		if err := replaceFile(path+".bak", old); err != nil {
			return err
		}
	}
	// A link, as dotfile managers make, stays a link.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return replaceFile(path, append(data, '\n'))
}

func replaceFile(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New(path + " is not a regular file")
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".sideclaw-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
