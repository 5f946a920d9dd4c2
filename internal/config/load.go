package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Options are the flags, and the environment to read.
type Options struct {
	ConfigPath, StateDir, Host string
	Port                       *int
	// Getenv also gives the home folder. Nil means os.Getenv.
	Getenv func(string) string
	// Draft, from [Gather], stands in for the own file and for the variables that it took in.
	Draft *File
}

// loader holds the sources of one Load.
type loader struct {
	report
	options            Options
	getenv             func(string) string
	home, openclawHome string
	// openclawConfigDir is where OpenClaw keeps its .env and its certificate.
	openclawConfigDir string
	own, openclaw     node
	dotEnv            map[string]node
	// unreadDotEnv names the .env files that could not be read.
	unreadDotEnv string
	// expanded counts the bytes that variables have supplied.
	expanded int
	// drafted hides the variables that Options.Draft stands in for.
	drafted map[string]bool
}

func newLoader(options Options) *loader {
	l := &loader{options: options, getenv: options.Getenv, dotEnv: map[string]node{}}
	if l.getenv == nil {
		l.getenv = os.Getenv
	}
	l.home = cmp.Or(l.getenv("HOME"), l.getenv("USERPROFILE"))
	return l
}

// StateDir returns the state folder. It reads no file and no other setting.
func StateDir(options Options) (string, error) {
	l := newLoader(options)
	return l.stateDir(), l.err()
}

// Load works out the settings. It is not an error to configure no network.
//
// The error is a [Problems]. The settings that come with it hold whatever could
// be worked out, for a command that explains or mends them; do not run on them.
func Load(options Options) (Settings, error) {
	l := newLoader(options)
	s := Defaults()
	s.StateDir = l.stateDir()
	s.Files.Own = l.readOwn(s.StateDir)
	s.Files.OpenClaw, s.Files.OpenClawStateDir = l.readOpenClaw()
	s.OldPlugins = l.oldPlugins()
	s.Hub = l.hub()
	s.Relays = l.relays()
	l.gateway(&s.Gateway)
	l.api(&s.API)
	l.agents(&s.Gateway, &s.Guest)
	l.limits(&s.Limits)
	l.log(&s.Log)
	return s, l.err()
}

func flag(name, value string) node { return node{key: "--" + name, value: value, literal: true} }

// path reads a path that may be unset.
func (l *loader) path(n node) string {
	if !n.isSet() {
		return ""
	}
	path, err := l.resolvePath(n)
	if err != nil {
		l.wrong(n, "%v", err)
	}
	return path
}

// absolute expands a leading tilde, and takes a relative path from dir.
func absolute(path, home, dir string) (string, error) {
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		if home == "" {
			return "", errors.New("needs a home folder, and HOME is not set; give a full path")
		}
		return filepath.Abs(filepath.Join(home, path[1:]))
	}
	if !filepath.IsAbs(path) && path != os.DevNull {
		return filepath.Abs(filepath.Join(dir, path))
	}
	return filepath.Clean(path), nil
}

func lookAt(path string) Path {
	_, err := os.Stat(path)
	return Path{path, path != "" && !errors.Is(err, fs.ErrNotExist)}
}

func (l *loader) stateDir() string {
	const variable = "SIDECLAW_STATE_DIR"
	return l.path(first(flag("state-dir", l.options.StateDir), l.env(variable), node{key: variable, value: "~/.sideclaw"}))
}

func (l *loader) readOwn(stateDir string) Path {
	named := first(flag("config", l.options.ConfigPath), l.env("SIDECLAW_CONFIG"))
	path := l.path(named)
	if !named.isSet() && stateDir != "" {
		path = filepath.Join(stateDir, "config.json5")
	}
	found := lookAt(path)
	if l.options.Draft != nil {
		l.useDraft(path)
		return found
	}
	if named.isSet() && !found.Exists {
		l.wrong(named, "%s does not exist", path)
	}
	l.own = readNode(path)
	l.decodeFile(l.own) // For its misspelt keys and wrong shapes.
	return found
}

func (l *loader) api(api *API) {
	own := l.own.get("api")
	host := set(l, &api.Host, parseHost, flag("host", l.options.Host), l.env("SIDECLAW_API_HOST"), own.get("host"))
	var portFlag node
	if l.options.Port != nil {
		portFlag = flag("port", strconv.Itoa(*l.options.Port))
	}
	port := first(portFlag, l.env("SOCIETY_AI_API_PORT"), own.get("port"))
	api.PortIsExplicit = port.isSet()
	set(l, &api.Port, between(0, maxPort), port, l.hubPlugin().get("apiPort"))

	var given node
	api.Secret, given = l.secret(checkAPISecret, l.envSecret("SIDECLAW_API_SECRET"), ownSecret(own, "secret"))
	require := set(l, &api.RequireToken, parseBool, l.env("SIDECLAW_API_REQUIRE_TOKEN"), own.get("requireToken"))
	const needsSecret = "needs an API secret: set SIDECLAW_API_SECRET or api.secret"
	if !given.isSet() && !isLoopback(api.Host) {
		l.wrong(host, "listening beyond loopback "+needsSecret)
	}
	if !given.isSet() && api.RequireToken {
		l.wrong(require, needsSecret)
	}
	l.localUsers(api, l.env("SIDECLAW_API_LOCAL_USERS"), own.get("localUsers"))

	cert := first(l.env("SIDECLAW_TLS_CERT_FILE"), own.get("tlsCertFile"))
	key := first(l.env("SIDECLAW_TLS_KEY_FILE"), own.get("tlsKeyFile"))
	if cert.isSet() != key.isSet() {
		l.wrong(first(cert, key), "TLS needs both SIDECLAW_TLS_CERT_FILE (api.tlsCertFile) and SIDECLAW_TLS_KEY_FILE (api.tlsKeyFile)")
	} else if cert.isSet() {
		api.TLSCertFile, api.TLSKeyFile = l.readableFile(cert), l.readableFile(key)
	}
	set(l, &api.TelemetryAddress, parseAddress, l.env("SIDECLAW_TELEMETRY_ADDRESS"), own.get("telemetryAddress"))
}

func (l *loader) readableFile(n node) string {
	path := l.path(n)
	if _, err := readSecretFile(path); err != nil {
		l.wrong(n, "%v", err)
		return ""
	}
	return path
}

func (l *loader) agents(gateway *Gateway, guest *Guest) {
	own := l.own.get("guest")
	trusted := set(l, &gateway.Agent, parseAgent, l.env("SIDECLAW_AGENT"), l.own.get("gateway", "agent"))
	untrusted := set(l, &guest.Agent, parseAgent, l.env("SIDECLAW_GUEST_AGENT"), own.get("agent"))
	if guest.Agent == gateway.Agent {
		l.wrong(first(untrusted, trusted), "guest.agent and gateway.agent must differ, or strangers would get the owner's agent")
	}
	guest.Tools = l.list(l.env("SIDECLAW_GUEST_TOOLS"), own.get("tools"))
	guest.Skills = l.list(l.env("SIDECLAW_GUEST_SKILLS"), own.get("skills"))
	set(l, &guest.Model, parseModel, l.env("SIDECLAW_GUEST_MODEL"), own.get("model"))
	set(l, &guest.MayDelegate, parseBool, l.env("SIDECLAW_GUEST_MAY_DELEGATE"), own.get("mayDelegate"))
}

func (l *loader) limits(limits *Limits) {
	own := l.own.get("limits")
	set(l, &limits.ConcurrentTurns, between(1, 1_000), l.env("SIDECLAW_CONCURRENT_TURNS"), own.get("concurrentTurns"))
	set(l, &limits.QueuedTasks, between(1, 1_000_000), l.env("SIDECLAW_QUEUED_TASKS"), own.get("queuedTasks"))
	set(l, &limits.TurnTimeout, parseTimeout, l.env("SIDECLAW_TURN_TIMEOUT"), own.get("turnTimeout"))
	daily := between(0, 1_000_000_000)
	set(l, &limits.GuestTurnsPerDay, daily, l.env("SIDECLAW_GUEST_TURNS_PER_DAY"), own.get("guestTurnsPerDay"))
	set(l, &limits.DelegationsPerDay, daily, l.env("SIDECLAW_DELEGATIONS_PER_DAY"), own.get("delegationsPerDay"))
}

func (l *loader) log(log *Log) {
	own := l.own.get("log")
	set(l, &log.Level, parseLevel, l.env("SIDECLAW_LOG_LEVEL"), own.get("level"))
	set(l, &log.Format, oneOf("auto", "json", "text"), l.env("SIDECLAW_LOG_FORMAT"), own.get("format"))
	if log.Format == "auto" {
		log.Format = ""
	}
	set(l, &log.MessageText, parseBool, l.env("SIDECLAW_LOG_MESSAGE_TEXT"), own.get("messageText"))
}

// missing reports a setting that a half-configured network lacks.
func (l *loader) missing(given, own node, variable string) {
	if given.isSet() {
		return
	}
	places := fmt.Sprintf("add it to %s", cmp.Or(own.file, "sideclaw's own file"))
	if variable != "" {
		places = "set " + variable + ", or " + places
	}
	l.add(Problem{own.key, "is missing: " + places})
}
