package integration_test

// These tests need the built binary, for its environment, and Linux, where SSL_CERT_FILE replaces the system's roots.

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

const forwardProxyPassword = "s3cret/#@:%"

// throughForwardProxy gives the hub and the relay names that only a new proxy knows. The gateway stays on loopback.
func throughForwardProxy(r *rig.Rig, scheme, password string) *netproxy.ForwardProxy {
	t := r.T
	var roots []byte
	certify := func(host string) *netproxy.Certificate {
		certificate := rig.Must(netproxy.NewCertificate(host))(t)
		roots = append(roots, certificate.PEM...)
		return certificate
	}
	options := netproxy.ForwardProxyOptions{
		SOCKS: scheme == "socks5" || scheme == "socks5h", User: "kim", Password: forwardProxyPassword,
		Routes: map[string]netproxy.Route{
			"hub.test:443":   {Peer: &r.Hub.Endpoint, TLS: certify("hub.test")},
			"relay.test:443": {Peer: &r.Relay.Endpoint, TLS: certify("relay.test")},
		},
	}
	if scheme == "https" {
		options.TLS = certify("127.0.0.1")
	}
	proxy := rig.Must(netproxy.StartForwardProxy(options))(t)
	t.Cleanup(proxy.Close)

	r.Env["SSL_CERT_FILE"] = filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(r.Env["SSL_CERT_FILE"], roots, 0o600); err != nil {
		t.Fatal(err)
	}
	address := url.URL{Scheme: scheme, User: url.UserPassword("kim", password), Host: proxy.Addr()}
	r.Env["HTTPS_PROXY"], r.Env["HTTP_PROXY"] = address.String(), address.String()
	r.Env["SOCIETY_AI_HUB_URL"], r.Env["SOCIETY_AI_API_URL"] = "wss://hub.test/ws/agents", "https://hub.test"
	r.Env["ARP_RELAY_URL"] = "wss://relay.test"
	return proxy
}

func TestEveryKindOfProxyCarriesSocketsAndCalls(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "https", "socks5", "socks5h"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, stage.Options{})
			proxy := throughForwardProxy(r, scheme, forwardProxyPassword)
			r.StartBinary()
			r.WaitConnected()
			equal(t, "the hub's answer", r.Ask(sandbox.Task{Text: "hi"}).Text, "re: hi")
			r.Channel.Say("pat", at+"hi")
			equal(t, "the post", r.Post(1).Content, "re: "+at+"hi")
			hosts := slices.Compact(slices.Sorted(slices.Values(proxy.Tunnels.All())))
			if !slices.Equal(hosts, []string{"hub.test:443", "relay.test:443"}) {
				t.Errorf("the proxy was asked for %q", hosts)
			}
			r.Stop()
		})
	}
}

func TestStatusNamesAProxyThatRefusesThePassword(t *testing.T) {
	t.Parallel()
	for scheme, cause := range map[string]string{"https": "HTTP 407", "socks5h": "authentication failed"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, stage.Options{})
			proxy := throughForwardProxy(r, scheme, "mistyped")
			r.StartBinary()
			for _, code := range []string{"hub_unreachable", "relay_unreachable"} {
				problem := r.WaitProblem(code)
				contains(t, code, problem.Message, "the proxy "+scheme+"://"+proxy.Addr(), cause)
				contains(t, "the remedy", problem.Remedy, "HTTPS_PROXY")
			}
			lacks(t, "the status and the log", r.Status().String()+r.Log(), "mistyped")
		})
	}
}

func TestTheLinksOutliveABrokenProxy(t *testing.T) {
	t.Parallel()
	for answer, cause := range map[string]string{
		"HTTP/1.1 407\r\n\r\n":           "HTTP 407 Proxy Authentication Required",
		"HTTP/1.1 403 Forbidden\r\n\r\n": "HTTP 403 Forbidden", // not the peer's verdict on the key
		"\x00\xff garbage\r\n\r\n":       "no valid HTTP answer",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, stage.Options{})
			proxy := throughForwardProxy(r, "http", forwardProxyPassword)
			proxy.AnswerWith(answer)
			r.StartBinary()
			for _, code := range []string{"hub_unreachable", "relay_unreachable"} {
				contains(t, code, r.WaitProblem(code).Message, "the proxy http://"+proxy.Addr(), cause)
			}
			proxy.Heal()
			r.WaitConnected()
			equal(t, "the answer afterwards", r.Ask(sandbox.Task{Text: "hi"}).Text, "re: hi")
		})
	}
}
