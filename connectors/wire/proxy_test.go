package wire_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

// proxyFor asks for a URL's proxy with just these variables set.
func proxyFor(t *testing.T, target string, variables map[string]string) (*wire.Proxy, error) {
	t.Helper()
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	address, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	return wire.ProxyFor(address)
}

func TestWhichProxyAURLGets(t *testing.T) {
	variables := map[string]string{
		"HTTPS_PROXY": "socks5h://kim:s3cret@secure.test", "http_proxy": "plain.test:3128",
		"no_proxy": "inside.test, 192.0.2.0/24",
	}
	for target, want := range map[string]string{
		"wss://hub.test": "socks5h://secure.test:1080", "https://hub.test": "socks5h://secure.test:1080",
		"ws://hub.test": "http://plain.test:3128", "http://hub.test": "http://plain.test:3128",
		"wss://inside.test": "direct", "https://hub.inside.test:8443": "direct", "ws://192.0.2.7": "direct",
		"ws://localhost:1": "direct", "ws://LocalHost": "direct", "wss://127.0.0.2": "direct", "ws://[::1]:1": "direct",
	} {
		proxy, err := proxyFor(t, target, variables)
		got := "direct"
		if proxy != nil {
			got = proxy.String()
		}
		if err != nil || got != want {
			t.Errorf("%s: got %s and %v, want %s", target, got, err, want)
		}
	}
}

func TestABadProxyURLIsReportedAndNotQuoted(t *testing.T) {
	for _, value := range []string{
		"http://kim:s3cret%@proxy.test", "http://kim:s3cret#1@proxy.test", "http://kim:1234/s3cret@proxy.test",
		"socks4://kim:s3cret@proxy.test", "http://kim:s3cret@", "kim:s3cret",
	} {
		variables := map[string]string{"HTTPS_PROXY": value}
		_, err := proxyFor(t, "wss://hub.test", variables)
		if err == nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", value, err)
		}
		if _, err := proxyFor(t, "wss://127.0.0.1", variables); err != nil {
			t.Errorf("%s: loopback fails with %v", value, err)
		}
	}
}

func TestAMisbehavingProxyEndsInAnErrorInTime(t *testing.T) {
	says := func(answer string) func(net.Conn) {
		return func(conn net.Conn) { _, _ = io.WriteString(conn, answer) }
	}
	behaviours := map[string]func(net.Conn){
		"silence":          func(net.Conn) {},
		"hanging up":       func(conn net.Conn) { _ = conn.Close() },
		"no reason phrase": says("HTTP/1.1 407\r\n\r\n"),
		"half an answer":   says("HTTP/1.1 200 OK\r\n"),
		"garbage":          says("\x05\x00\x05\x00\x00\x09\xff\n\n"),
		"an echo":          says("HTTP/1.1 407 s3cret\r\n\r\n"),
		"a malformed echo": says("s3cret\r\n\r\n"),
		"an endless header": func(conn net.Conn) {
			_, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\nX: ")
			for err == nil {
				_, err = io.WriteString(conn, strings.Repeat("x", 1024))
			}
		},
	}
	for _, scheme := range []string{"http", "https", "socks5h"} {
		proxy, err := proxyFor(t, "wss://hub.test", map[string]string{"HTTPS_PROXY": scheme + "://kim:s3cret@proxy.test:1"})
		if err != nil {
			t.Fatal(err)
		}
		for name, behave := range behaviours {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				// Both end only once the dial has closed its connection.
				var farEnd sync.WaitGroup
				defer farEnd.Wait()
				farEnd.Go(func() { _, _ = io.Copy(io.Discard, far) })
				farEnd.Go(func() { behave(far) })

				began := time.Now()
				dial := func(context.Context, string, string) (net.Conn, error) { return near, nil }
				_, err := proxy.Dial(t.Context(), dial, "hub.test:443")
				if _, ok := errors.AsType[*wire.ProxyError](err); !ok || time.Since(began) > 10*time.Second {
					t.Fatalf("%s, %s: got %v after %s", scheme, name, err, time.Since(began))
				}
				if !strings.Contains(err.Error(), scheme+"://proxy.test:1") || strings.Contains(err.Error(), "s3cret") {
					t.Errorf("%s, %s: the error is %q", scheme, name, err)
				}
				if cause, ok := errors.AsType[*net.OpError](err); !ok || cause.Op != "dial" {
					t.Errorf("%s, %s: %v is not a failed dial", scheme, name, err)
				}
			})
		}
	}
}
