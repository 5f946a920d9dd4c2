package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/connectors/hub"
	"github.com/sideclaw/sideclaw/connectors/relay"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/secret"
)

const (
	ownFile    = ".sideclaw/config.json5"
	theirFile  = ".openclaw/openclaw.json"
	longSecret = "s3cr3t-0123456789-0123456789-0123456789"
	someUUID   = "0b1c2d3e-4f5a-4b6c-8d7e-9f0a1b2c3d4e"
)

// world is a user's machine. An upper-case key is a variable, and any other a
// file under the home folder.
type world map[string]string

func (w world) options(t testing.TB, home string) config.Options {
	t.Helper()
	env := map[string]string{"HOME": home}
	for key, value := range w {
		if key == strings.ToUpper(key) {
			env[key] = value
		} else {
			write(t, filepath.Join(home, key), value)
		}
	}
	if env["PWD"] != "" {
		env["PWD"] = filepath.Join(home, env["PWD"])
	}
	return config.Options{Getenv: func(name string) string { return env[name] }, Networks: connectors.Networks()}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// loaded is the settings, with those of the accounts taken out by type.
type loaded struct {
	config.Settings
	Hub    *hub.Settings
	Relays []relay.Settings
}

func flatten(settings config.Settings) loaded {
	l := loaded{Settings: settings}
	for _, account := range settings.Accounts {
		switch s := account.Settings.(type) {
		case *hub.Settings:
			l.Hub = s
		case *relay.Settings:
			l.Relays = append(l.Relays, *s)
		}
	}
	return l
}

func load(options config.Options) (loaded, error) {
	settings, err := config.Load(options)
	return flatten(settings), err
}

func (w world) load(t *testing.T) loaded {
	t.Helper()
	s, err := load(w.options(t, t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func reveal(s secret.Secret) string {
	value, err := s.Reveal()
	if err != nil {
		return "error: " + err.Error()
	}
	return value
}

// diff compares settings, apart from what depends on the home folder.
func diff(want, got any) string {
	return cmp.Diff(want, got, cmp.Transformer("reveal", reveal), cmpopts.IgnoreFields(config.Settings{}, "StateDir", "Files", "OldPlugins", "Networks", "Accounts"))
}

func hubPlugin(fields string) string {
	return `{plugins: {entries: {"society-ai": {config: ` + fields + `}}}}`
}
