package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/config/source"
)

// Options say where the settings come from.
type Options struct {
	ConfigPath, StateDir string
	// Flags holds the flags of the table's rows that were given, by name.
	Flags map[string]string
	// Getenv also gives the home folder. Nil means os.Getenv.
	Getenv func(string) string
	// Networks are the kinds of network that can be configured.
	Networks []*Network
}

// loader holds the sources of one Load.
type loader struct {
	*source.Reader
	options      Options
	answers, own source.Node
	// chosen holds the value that each setting was read from, by its full key.
	chosen map[string]choice
	// draft is nil unless the settings are being gathered.
	draft *Draft
}

func newLoader(options Options) *loader {
	return &loader{Reader: source.NewReader(options.Getenv), options: options, chosen: map[string]choice{}}
}

// StateDir returns the state folder. It reads no file and no other setting.
func StateDir(options Options) (string, error) {
	l := newLoader(options)
	return l.stateDir(), l.Problems.Err()
}

// Defaults returns the settings that hold when nothing is configured, apart from StateDir.
func Defaults() Settings {
	settings, _ := Load(Options{Getenv: func(string) string { return "" }})
	return settings
}

// Load works out the settings. It is not an error to configure no network.
//
// The error is a [source.Problems]. The settings that come with it hold whatever could
// be worked out, for a command that explains or fixes them; do not run on them.
func Load(options Options) (Settings, error) {
	l := newLoader(options)
	return l.load(nil), l.Problems.Err()
}

func (l *loader) load(answers File) Settings {
	s := Settings{StateDir: l.stateDir(), Networks: l.options.Networks}
	s.Files.Own = l.findOwn(s.StateDir)
	l.own = source.Read(s.Files.Own.Path)
	text, _ := json.Marshal(answers)
	l.answers = source.Parse(s.Files.Own.Path, string(text))
	l.ReadOpenClaw()
	s.Files.OpenClaw, s.Files.OpenClawStateDir = lookAt(l.OpenClawFile), lookAt(l.OpenClawStateDir)
	s.OldPlugins = l.oldPlugins()

	var keys []string
	for _, network := range s.Networks {
		keys = append(keys, network.Key)
		s.Accounts = append(s.Accounts, l.accounts(network)...)
	}
	for _, section := range s.Sections() {
		keys = append(keys, section.Path[0])
		choices := l.choose(section, l.inOpenClaw(section.plugin), true)
		l.gather(section, choices)
		l.read(section, choices)
	}
	l.checkKeys(l.own, keys)
	l.checkTogether(&s)
	return s
}

func flag(name, value string) source.Node {
	return source.Node{Key: "--" + name, Value: value, Literal: true}
}

func lookAt(path string) Path {
	_, err := os.Stat(path)
	return Path{path, path != "" && !errors.Is(err, fs.ErrNotExist)}
}

func (l *loader) stateDir() string {
	const variable = "SIDECLAW_STATE_DIR"
	usual := source.Node{Key: variable, Value: "~/.sideclaw"}
	return l.Path(source.First(flag("state-dir", l.options.StateDir), l.Env(variable), usual))
}

func (l *loader) findOwn(stateDir string) Path {
	named := source.First(flag("config", l.options.ConfigPath), l.Env("SIDECLAW_CONFIG"))
	if !named.IsSet() && stateDir != "" {
		return lookAt(filepath.Join(stateDir, "config.json5"))
	}
	found := lookAt(l.Path(named))
	// A file that is being gathered is about to be made.
	if named.IsSet() && !found.Exists && l.draft == nil {
		l.Wrong(named, "%s does not exist", found.Path)
	}
	return found
}

// read parses the choices into the fields of a section's table.
func (l *loader) read(section Section, choices []choice) {
	for i, row := range section.Table {
		key, before := section.Key(row.Key), len(l.Problems)
		l.chosen[key] = choices[i]
		row.Value.read(l, choices[i])
		if row.Required && !choices[i].IsSet() {
			l.reportMissing(key, choices[i].Key)
		}
		for j := before; j < len(l.Problems); j++ {
			l.Problems[j].Setting = key
		}
	}
}

func (l *loader) reportMissing(key, variable string) {
	places := "add it to " + l.own.File
	if variable != "" {
		places = "set " + variable + ", or " + places
	}
	l.Add(source.Problem{Where: key, Message: "is missing: " + places})
}
