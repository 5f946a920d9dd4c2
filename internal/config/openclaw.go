package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const defaultGatewayPort = 18789

// readOpenClaw finds and reads openclaw.json and the .env files that go with it.
func (l *loader) readOpenClaw() (file, stateDir Path) {
	l.openclawHome = cmp.Or(l.path(l.env("OPENCLAW_HOME")), l.home)
	usualDir := l.openclawPath("~/.openclaw")
	dir := cmp.Or(l.openclawPath(l.getenv("OPENCLAW_STATE_DIR")), usualDir)
	path := l.openclawPath(l.getenv("OPENCLAW_CONFIG_PATH"))
	configDir := dir
	if path != "" && !l.env("OPENCLAW_STATE_DIR").isSet() {
		configDir = filepath.Dir(path)
	}
	l.openclawConfigDir = configDir
	if path == "" && dir != "" {
		path = filepath.Join(dir, "openclaw.json")
	}

	if workDir := l.getenv("PWD"); workDir != dir && workDir != configDir {
		l.readDotEnv(workDir, ".env", false)
	}
	l.readDotEnv(configDir, ".env", true)
	if configDir != dir {
		l.readDotEnv(dir, ".env", true)
	}
	if dir == usualDir {
		l.readDotEnv(l.openclawPath("~/.config/openclaw"), "gateway.env", true)
	}

	in := includer{roots: []string{filepath.Dir(path)}}
	for _, root := range filepath.SplitList(l.peek(l.variable("OPENCLAW_INCLUDE_ROOTS"))) {
		in.roots = append(in.roots, l.openclawPath(root))
	}
	l.openclaw = in.resolve(readNode(path), []string{path})
	return lookAt(path), lookAt(dir)
}

// openclawPath makes a path absolute as OpenClaw would, or returns "".
func (l *loader) openclawPath(path string) string {
	if path = trim(path); path != "" {
		path, _ = absolute(path, l.openclawHome, "")
	}
	return path
}

func (l *loader) gateway(gateway *Gateway) {
	own, theirs := l.own.get("gateway"), l.openclaw.get("gateway")
	gateway.Token, _ = l.secret(func(value string) (string, error) { return value, nil }, l.gatewaySecrets(own, theirs.get("auth"))...)
	if set(l, &gateway.URL, parseSocketURL, l.env("OPENCLAW_GATEWAY_URL"), own.get("url")).isSet() {
		return
	}
	scheme, port, secure := "ws", defaultGatewayPort, false
	set(l, &port, parseGatewayPort, l.hint("OPENCLAW_GATEWAY_PORT"), theirs.get("port"))
	if set(l, &secure, parseBool, theirs.get("tls", "enabled")); secure {
		scheme = "wss"
		cert := filepath.Join(l.openclawConfigDir, "gateway", "tls", "gateway-cert.pem")
		set(l, &cert, parseLine, theirs.get("tls", "certPath"))
		gateway.TLSCertFile = l.openclawPath(cert)
	}
	gateway.URL = fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
}

// hint returns a variable that OpenClaw heeds unasked, if it can be read.
func (l *loader) hint(name string) node {
	if n := l.variable(name); n.broken == nil {
		return n
	}
	return node{}
}

// parseGatewayPort also takes the host:port that Compose files put in the variable.
func parseGatewayPort(text string) (int, error) {
	return between(1, maxPort)(text[strings.LastIndex(text, ":")+1:])
}

// gatewaySecrets lists where the gateway's token or password may be, best first.
func (l *loader) gatewaySecrets(own, auth node) []secretSource {
	// With no mode, OpenClaw prefers a password.
	kinds := []string{"password", "token"}
	switch l.peek(auth.get("mode")) {
	case "token":
		kinds = []string{"token"}
	case "password", "trusted-proxy":
		kinds = []string{"password"}
	case "none":
		kinds = nil
	}
	var fromEnv, fromFile []secretSource
	for _, kind := range kinds {
		variable := "OPENCLAW_GATEWAY_" + strings.ToUpper(kind)
		fromEnv = append(fromEnv, l.envSecret(variable))
		fromFile = append(fromFile, openclawSecret(auth.get(kind)), secretSource{value: l.hint(variable)})
	}
	return slices.Concat(fromEnv, []secretSource{l.envSecret("OPENCLAW_GATEWAY_TOKEN"), ownSecret(own, "token")}, fromFile)
}

func (l *loader) oldPlugins() OldPlugins {
	plugins := l.openclaw.get("plugins")
	allow, _ := plugins.get("allow").value.([]node)
	deny, _ := plugins.get("deny").value.([]node)
	look := func(id string) Plugin {
		entry := plugins.get("entries", id)
		isThis := func(n node) bool { return l.peek(n) == id }
		off := l.peek(entry.get("enabled")) == "false" || l.peek(plugins.get("enabled")) == "false" ||
			slices.ContainsFunc(deny, isThis) || len(allow) > 0 && !slices.ContainsFunc(allow, isThis)
		return Plugin{Present: entry.value != nil, Enabled: entry.value != nil && !off}
	}
	return OldPlugins{SocietyAI: look("society-ai"), ARP: look("arp"), ARPChannel: l.openclaw.get("channels", "arp").value != nil}
}
