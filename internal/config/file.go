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
// clear, so do not log it.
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
	APIKey       string          `json:"apiKey,omitzero"`
	APIKeyFile   string          `json:"apiKeyFile,omitzero"`
	AgentName    string          `json:"agentName,omitzero"`
	HubURL       string          `json:"hubUrl,omitzero"`
	APIURL       string          `json:"apiUrl,omitzero"`
	Visibility   string          `json:"visibility,omitzero"`
	TrustedUsers Value[[]string] `json:"trustedUsers,omitzero"`
}

// RelayFile is the written form of [Relay].
type RelayFile struct {
	Enabled         Value[bool]     `json:"enabled,omitzero"`
	RelayURL        string          `json:"relayUrl,omitzero"`
	Token           string          `json:"token,omitzero"`
	TokenFile       string          `json:"tokenFile,omitzero"`
	AgentID         string          `json:"agentId,omitzero"`
	AgentUUID       string          `json:"agentUuid,omitzero"`
	Channels        Value[[]string] `json:"channels,omitzero"`
	TrustedChannels Value[[]string] `json:"trustedChannels,omitzero"`
	JoinUnasked     Value[bool]     `json:"joinUnasked,omitzero"`
}

// GatewayFile is the written form of [Gateway].
type GatewayFile struct {
	URL       string `json:"url,omitzero"`
	Token     string `json:"token,omitzero"`
	TokenFile string `json:"tokenFile,omitzero"`
	Agent     string `json:"agent,omitzero"`
}

// APIFile is the written form of [API].
type APIFile struct {
	Host             string      `json:"host,omitzero"`
	Port             Value[int]  `json:"port,omitzero"`
	Secret           string      `json:"secret,omitzero"`
	SecretFile       string      `json:"secretFile,omitzero"`
	RequireToken     Value[bool] `json:"requireToken,omitzero"`
	TLSCertFile      string      `json:"tlsCertFile,omitzero"`
	TLSKeyFile       string      `json:"tlsKeyFile,omitzero"`
	TelemetryAddress string      `json:"telemetryAddress,omitzero"`
}

// GuestFile is the written form of [Guest].
type GuestFile struct {
	Agent       string          `json:"agent,omitzero"`
	Tools       Value[[]string] `json:"tools,omitzero"`
	MayDelegate Value[bool]     `json:"mayDelegate,omitzero"`
}

// LimitsFile is the written form of [Limits].
type LimitsFile struct {
	ConcurrentTurns   Value[int] `json:"concurrentTurns,omitzero"`
	QueuedTasks       Value[int] `json:"queuedTasks,omitzero"`
	TurnTimeout       string     `json:"turnTimeout,omitzero"`
	GuestTurnsPerDay  Value[int] `json:"guestTurnsPerDay,omitzero"`
	DelegationsPerDay Value[int] `json:"delegationsPerDay,omitzero"`
}

// LogFile is the written form of [Log].
type LogFile struct {
	Level       string      `json:"level,omitzero"`
	Format      string      `json:"format,omitzero"`
	MessageText Value[bool] `json:"messageText,omitzero"`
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
