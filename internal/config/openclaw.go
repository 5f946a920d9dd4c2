package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/internal/config/source"
)

const (
	defaultGatewayPort   = 18789
	gatewayTokenVariable = "OPENCLAW_GATEWAY_TOKEN"
)

// inOpenClaw returns what openclaw.json has at a dotted path. The empty path has nothing.
func (l *loader) inOpenClaw(path string) source.Node {
	if path == "" {
		return source.Node{}
	}
	return l.OpenClaw.Get(strings.Split(path, ".")...)
}

// hint returns a variable that OpenClaw heeds unasked, if it can be read.
func (l *loader) hint(name string) source.Node {
	if n := l.Variable(name); n.Broken == nil {
		return n
	}
	return source.Node{}
}

// readURL works the address out from openclaw.json, unless one is given.
func (g *Gateway) readURL(l *loader, given choice) {
	if given.IsSet() {
		set(l, &g.URL, parseSocketURL, given.Node)
		return
	}
	theirs := l.OpenClaw.Get("gateway")
	scheme, port, secure := "ws", defaultGatewayPort, false
	set(l, &port, parseGatewayPort, source.First(l.hint("OPENCLAW_GATEWAY_PORT"), theirs.Get("port")))
	set(l, &secure, parseBool, theirs.Get("tls", "enabled"))
	if secure {
		scheme = "wss"
		cert := filepath.Join(l.OpenClawConfigDir, "gateway", "tls", "gateway-cert.pem")
		set(l, &cert, ParseLine, theirs.Get("tls", "certPath"))
		g.TLSCertFile = l.OpenClawPath(cert)
	}
	g.URL = fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
}

// parseGatewayPort also takes the host:port that Compose files put in the variable.
func parseGatewayPort(text string) (int, error) {
	return Between(1, maxPort)(text[strings.LastIndex(text, ":")+1:])
}

// readToken also looks where OpenClaw keeps the gateway's token or password.
func (g *Gateway) readToken(l *loader, given choice) {
	const passwordVariable = "OPENCLAW_GATEWAY_PASSWORD"
	auth := l.OpenClaw.Get("gateway", "auth")
	mode := l.Peek(auth.Get("mode"))
	// With no mode, OpenClaw prefers a password.
	if mode != "token" && mode != "none" {
		password := secretOrFile(true, l.Env(passwordVariable), l.Env(passwordVariable+"_FILE"))
		if password.IsSet() && given.origin != fromAnswer {
			given = password
		}
		given.Node = source.First(given.Node, auth.Get("password"), l.hint(passwordVariable))
	}
	if mode != "password" && mode != "trusted-proxy" && mode != "none" {
		given.Node = source.First(given.Node, auth.Get("token"), l.hint(gatewayTokenVariable))
	}
	Secret(&g.Token, func(value string) (string, error) { return value, nil }).read(l, given)
}

func (l *loader) oldPlugins() OldPlugins {
	plugins := l.OpenClaw.Get("plugins")
	allow, _ := plugins.Get("allow").Value.([]source.Node)
	deny, _ := plugins.Get("deny").Value.([]source.Node)
	look := func(id string) Plugin {
		entry := plugins.Get("entries", id)
		isThis := func(n source.Node) bool { return l.Peek(n) == id }
		off := l.Peek(entry.Get("enabled")) == "false" || l.Peek(plugins.Get("enabled")) == "false" ||
			slices.ContainsFunc(deny, isThis) || len(allow) > 0 && !slices.ContainsFunc(allow, isThis)
		return Plugin{Present: entry.Value != nil, Enabled: entry.Value != nil && !off}
	}
	hasChannel := l.inOpenClaw("channels.arp").Value != nil
	return OldPlugins{SocietyAI: look("society-ai"), ARP: look("arp"), ARPChannel: hasChannel}
}
