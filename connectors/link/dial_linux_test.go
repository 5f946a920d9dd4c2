package link_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func certificateFile(t *testing.T, certificate *netproxy.Certificate) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "certificate.pem")
	if err := os.WriteFile(path, certificate.PEM, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Go reads the system's roots once, so one certificate serves every run of the test in a process.
var trustedProxyCertificate, errCertificate = netproxy.NewCertificate("127.0.0.1")

func TestAPinnedCertificateIsCheckedOnThePeerAlone(t *testing.T) {
	trusted := rig.Must(trustedProxyCertificate, errCertificate)(t)
	t.Setenv("SSL_CERT_FILE", certificateFile(t, trusted))
	pinned := rig.Must(netproxy.NewCertificate("127.0.0.1"))(t)
	other := rig.Must(netproxy.NewCertificate("gateway.test"))(t)
	gateway := rig.Must(sandbox.StartGateway(sandbox.GatewayOptions{}))(t)
	defer gateway.Close()

	for name, c := range map[string]struct {
		proxy, peer *netproxy.Certificate
		failure     string
	}{
		"both are right":                 {trusted, pinned, ""},
		"the peer is not the pinned one": {trusted, other, "(through the proxy https://127.0.0.1:"},
		"the proxy shows the pinned one": {pinned, pinned, "failed the TLS handshake"},
	} {
		t.Run(name, func(t *testing.T) {
			proxy := rig.Must(netproxy.StartForwardProxy(netproxy.ForwardProxyOptions{
				TLS: c.proxy, Routes: map[string]netproxy.Route{"gateway.test:443": {Peer: &gateway.Endpoint, TLS: c.peer}},
			}))(t)
			defer proxy.Close()
			t.Setenv("HTTPS_PROXY", "https://"+proxy.Addr())
			t.Setenv("NO_PROXY", "elsewhere.test")

			err := link.New(link.Options{
				TLS: wire.PinnedTo(certificateFile(t, pinned)), MaxFrame: 1 << 20, Log: slog.New(slog.DiscardHandler),
				Session: func(ctx context.Context, attempt *link.Attempt) error {
					conn, _, err := attempt.Dial(ctx, "wss://gateway.test")
					if err == nil {
						_, err = conn.Read()
					}
					return err
				},
			}).Probe(t.Context(), func() {})
			if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
		})
	}
}
