package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
)

// The reasons that arise on the client's side.
const (
	// NotRunning means that no sideclaw was reached, so nothing was sent.
	NotRunning fault.Reason = "NOT_RUNNING"
	// ConnectionLost means that sideclaw went away during a call.
	ConnectionLost fault.Reason = "CONNECTION_LOST"
)

const connectWait = 5 * time.Second

// Target is what the flags say about which sideclaw to use.
type Target struct {
	Settings      *config.Options
	URL, CertFile string
}

// GivenURL is the address that the flags or SIDECLAW_URL name, or "" if the state folder's sideclaw is meant.
func (t Target) GivenURL() string {
	if t.URL == "" && t.Settings.StateDir == "" {
		return strings.TrimSpace(os.Getenv("SIDECLAW_URL"))
	}
	return t.URL
}

// Connect finds a sideclaw by the flags, then SIDECLAW_URL, then the state
// folder, and checks that it answers. Its errors carry a reason.
func Connect(ctx context.Context, target Target) (*grpc.ClientConn, error) {
	target.URL = target.GivenURL()
	conn, err := target.dial()
	if errors.Is(err, ErrNotRunning) {
		return nil, fault.New(NotRunning, "%v; start it with `sideclaw serve`, or give --url for the demo or a remote one", err)
	} else if err != nil {
		return nil, fault.New(fault.InvalidArgument, "%v", err)
	}
	// A call that changes nothing goes first, so that "not reached" never describes one that may have had an effect.
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		_ = conn.Close()
		return nil, fault.New(NotRunning, "%v, or cannot be reached, at %s: %s", ErrNotRunning, strings.TrimPrefix(conn.Target(), scheme), cause(err))
	}
	return conn, nil
}

// cause takes gRPC's wrapping off a failure to connect.
func cause(err error) string {
	if status.Code(err) == codes.DeadlineExceeded {
		return "no answer within " + connectWait.String()
	}
	words := status.Convert(err).Message()
	if _, inner, wrapped := strings.Cut(words, `desc = "`); wrapped {
		words = strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(strings.TrimPrefix(words, "transport: "), "Error while dialing: ")
}

func (t Target) dial() (*grpc.ClientConn, error) {
	token, err := givenToken()
	if err != nil {
		return nil, err
	}
	if t.URL != "" {
		// No token is signed here: the local secret is not for other hosts.
		return Dial(t.URL, token, t.CertFile)
	}
	if _, err := config.StateDir(*t.Settings); err != nil {
		return nil, err
	}
	// A running sideclaw is still reached while its settings are being fixed.
	settings, _ := config.Load(*t.Settings)
	settings.API.TLSCertFile = cmp.Or(t.CertFile, settings.API.TLSCertFile)
	return local(settings, token)
}

func givenToken() (token string, err error) {
	token, path := os.Getenv("SIDECLAW_TOKEN"), os.Getenv("SIDECLAW_TOKEN_FILE")
	switch {
	case token != "" && path != "":
		return "", errors.New("SIDECLAW_TOKEN is set together with SIDECLAW_TOKEN_FILE; keep one")
	case path != "":
		file, err := os.Open(path)
		if err != nil {
			// Without the path, which may be a token in the wrong variable.
			return "", fmt.Errorf("SIDECLAW_TOKEN_FILE cannot be read: %w", errors.Unwrap(err))
		}
		defer file.Close()
		if token, err = ReadText(file); err != nil {
			return "", fmt.Errorf("SIDECLAW_TOKEN_FILE %w", err)
		}
	}
	token = strings.TrimSpace(token)
	if path != "" && token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("SIDECLAW_TOKEN or its file must hold only what `sideclaw token` printed")
	}
	return token, nil
}

// Explain gives the reason, words and task of any error, from a call or not.
func Explain(err error) fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return fault.Error{Reason: known.Reason, Message: err.Error(), TaskID: known.TaskID}
	}
	if known := fault.FromStatus(err); known != nil {
		return *known
	}
	s := status.Convert(err)
	switch s.Code() {
	case codes.Unavailable:
		return fault.Error{Reason: ConnectionLost, Message: "the connection to sideclaw was lost"}
	case codes.DeadlineExceeded:
		return fault.Error{Reason: fault.Timeout, Message: "sideclaw did not answer in time"}
	}
	return fault.Error{Reason: fault.Internal, Message: s.Message()}
}
