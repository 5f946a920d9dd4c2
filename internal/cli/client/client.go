// Package client connects a command to a running sideclaw.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/server/access"
)

const (
	// maxResponseBytes fits the largest task that the API returns.
	maxResponseBytes = 64 << 20
	// scheme leaves the host's name to the dialer, which is quicker than gRPC's resolver.
	scheme = "passthrough:///"
)

// ErrNotRunning says that no sideclaw is using the state folder.
var ErrNotRunning = errors.New("sideclaw is not running")

// Local connects to the sideclaw of these settings' state folder. It signs its own token.
func Local(settings config.Settings) (*grpc.ClientConn, error) { return local(settings, "") }

func local(settings config.Settings, token string) (*grpc.ClientConn, error) {
	address, err := statedir.URL(settings.StateDir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && isAbandoned(settings.StateDir) {
		return nil, fmt.Errorf("%w with the state folder %s", ErrNotRunning, settings.StateDir)
	} else if err != nil {
		return nil, err
	}
	if token == "" {
		token, err = ownToken(settings)
		if err != nil {
			return nil, err
		}
	}
	return Dial(address, token, settings.API.TLSCertFile)
}

// ownToken signs a token with the API secret or else with the state folder's key. It is empty if there is neither.
func ownToken(settings config.Settings) (string, error) {
	switch {
	case settings.API.Secret.IsSet():
		return access.Issue(settings.API.Secret, "cli", access.Scopes, 24*time.Hour)
	case access.HasLocalKey(settings.StateDir):
		// A watch ends with its token, and this one is of no use beyond loopback.
		return access.Issue(access.LocalKey(settings.StateDir), "cli", access.Scopes, 365*24*time.Hour)
	}
	return "", nil
}

// isAbandoned reports whether nobody holds the journal's lock. The address is then
// left from a crash, and its port may belong to another agent's sideclaw by now.
func isAbandoned(stateDir string) bool {
	db, err := bolt.Open(filepath.Join(stateDir, journal.FileName), 0, &bolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
	return err == nil && db.Close() == nil
}

// Dial connects to the API at a URL. token and certFile, the one certificate to trust, may be empty.
func Dial(address, token, certFile string) (*grpc.ClientConn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" ||
		target.User != nil || strings.Trim(target.Path, "/")+target.RawQuery != "" {
		return nil, errors.New("the API's address must look like http://127.0.0.1:19791")
	}
	transport, port := insecure.NewCredentials(), "80"
	if target.Scheme == "https" {
		transport, port = credentials.NewTLS(wire.PinnedTo(certFile)), "443"
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		// A watch must notice a sideclaw that has vanished without a word.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
	}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	return grpc.NewClient(scheme+net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)), options...)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false, since loopback and a cluster's own network have no TLS.
func (bearer) RequireTransportSecurity() bool { return false }
