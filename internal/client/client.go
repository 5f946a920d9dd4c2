// Package client connects a command to a running sideclaw.
package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sideclaw/sideclaw/internal/access"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sidecar"
	"github.com/sideclaw/sideclaw/internal/wire"
)

// maxResponseBytes fits the largest task that the API returns.
const maxResponseBytes = 64 << 20

// ErrNotRunning says that no sideclaw has recorded an address in the state folder.
var ErrNotRunning = errors.New("sideclaw is not running")

// Local connects to the sideclaw of these settings' state folder. If the
// settings hold the API secret, it signs its own token.
func Local(settings config.Settings) (*grpc.ClientConn, error) {
	address, err := sidecar.Address(settings.StateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w with the state folder %s", ErrNotRunning, settings.StateDir)
	} else if err != nil {
		return nil, err
	}
	token := ""
	if settings.API.Secret.IsSet() {
		if token, err = access.Issue(settings.API.Secret, "cli", access.Scopes, 24*time.Hour); err != nil {
			return nil, err
		}
	}
	return Dial(address, token, settings.API.TLSCertFile)
}

// Dial connects to the API at a URL. token and certFile, the one certificate to trust, may be empty.
func Dial(address, token, certFile string) (*grpc.ClientConn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("the API's address must look like http://127.0.0.1:19791")
	}
	transport := insecure.NewCredentials()
	if target.Scheme == "https" {
		transport = credentials.NewTLS(wire.PinnedTo(certFile))
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes))}
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(token)))
	}
	return grpc.NewClient("passthrough:///"+target.Host, options...)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity is false, since loopback and a cluster's own network have no TLS.
func (bearer) RequireTransportSecurity() bool { return false }
