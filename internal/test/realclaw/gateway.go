// Package realclaw runs a real OpenClaw gateway for tests: on loopback, with a
// throw-away home and a scripted model. It needs node and openclaw on PATH,
// and is not part of the sideclaw binary.
package realclaw

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/sideclaw/sideclaw/internal/test/ports"
)

const (
	startLimit = 3 * time.Minute
	stopLimit  = 30 * time.Second
)

// Options describe a gateway.
type Options struct {
	Script Script // default: a short reply; change it with Gateway.Model.SetScript
	Guest  Guest
	MCP    map[string]MCPServer // by name
	Env    []string             // extra NAME=value pairs for the gateway and its tools
	// Settings adds top-level members to openclaw.json, in JSON5, each ending with a comma.
	Settings string
	// StubCLI puts a stand-in for Claude Code first on the gateway's PATH. See [Gateway.CLITurns].
	StubCLI bool
}

// Gateway is a real OpenClaw gateway. Tests may share one, but only one of
// them at a time may start or stop it.
type Gateway struct {
	Model *Model

	home    string
	config  Config
	env     []string
	base    []byte // the settings that Reconfigure starts from
	process *os.Process
	exited  chan struct{}
	// releasePort is nil if none could be reserved.
	releasePort func()
}

// Start starts a gateway and its model, and waits until it is ready, which
// takes some ten seconds. The caller must Close it.
func Start(ctx context.Context, opts Options) (*Gateway, error) {
	home, err := os.MkdirTemp("", "realclaw-")
	if err != nil {
		return nil, err
	}
	g := &Gateway{Model: StartModel(opts.Script), home: home, env: opts.Env}
	g.config = Config{Token: rand.Text(), ModelURL: g.Model.URL(), Guest: opts.Guest, MCP: opts.MCP, Settings: opts.Settings}
	// OpenClaw takes no port 0, and its clients must find it again after a restart.
	g.config.Port, g.releasePort, err = ports.Reserve(0)
	if err == nil {
		err = g.config.Write(home)
	}
	if err == nil && opts.StubCLI {
		err = g.installStubCLI()
	}
	if err == nil {
		err = g.Start(ctx)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Addr is the gateway's host and port.
func (g *Gateway) Addr() string { return "127.0.0.1:" + strconv.Itoa(g.config.Port) }

// URL is the address of the gateway's WebSocket.
func (g *Gateway) URL() string { return "ws://" + g.Addr() }

// Token is the gateway's shared secret.
func (g *Gateway) Token() string { return g.config.Token }

// Home is the throw-away home. The agents' workspaces are .openclaw/workspace
// and .openclaw/workspace-guest under it.
func (g *Gateway) Home() string { return g.home }

// ConfigPath is the gateway's openclaw.json.
func (g *Gateway) ConfigPath() string { return ConfigPath(g.home) }

// Env is the environment for running the openclaw command against this gateway.
func (g *Gateway) Env() []string { return append(Env(g.home), g.env...) }

// PID is the id of the gateway's process, or 0 while it is stopped.
func (g *Gateway) PID() int {
	if g.process == nil {
		return 0
	}
	return g.process.Pid
}

func (g *Gateway) outputPath() string { return filepath.Join(g.home, "gateway.log") }

// Output is what the gateway has printed, over all of its starts.
func (g *Gateway) Output() string {
	output, _ := os.ReadFile(g.outputPath())
	return string(output)
}

// Start starts a stopped or killed gateway again, on the same port and home,
// and waits until it is ready. ctx bounds only the wait.
func (g *Gateway) Start(ctx context.Context) error {
	if g.process != nil {
		return errors.New("realclaw: the gateway is already running")
	}
	script, err := exec.LookPath("openclaw")
	if err != nil {
		return fmt.Errorf("realclaw: %w", err)
	}
	output, err := os.OpenFile(g.outputPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "node", script, "gateway", "run")
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = g.home, g.Env(), output, output, ownGroup()
	err = cmd.Start()
	_ = output.Close() // the process has its own copy
	if err != nil {
		return fmt.Errorf("realclaw: %w", err)
	}
	exited := make(chan struct{})
	g.process, g.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for !Ready(ctx, g.Addr()) {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
			err = fmt.Errorf("%v", cmd.ProcessState)
		case <-ctx.Done():
			err = ctx.Err()
		}
		g.Kill()
		return fmt.Errorf("realclaw: the gateway did not start: %w\n%s", err, g.Output())
	}
	return nil
}

// Ready reports whether the gateway at addr, a host:port, has finished starting.
func Ready(ctx context.Context, addr string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Kill ends the gateway and its descendants with SIGKILL.
func (g *Gateway) Kill() {
	if g.process == nil {
		return
	}
	select {
	case <-g.exited: // its id may be another process's by now
	default:
		killTree(g.process)
		<-g.exited
	}
	g.process = nil
}

// Stop sends SIGTERM, and kills a gateway that has not exited in 30 seconds.
func (g *Gateway) Stop() {
	if g.process != nil && g.process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-g.exited:
		case <-time.After(stopLimit):
		}
	}
	g.Kill()
}

// Close kills the gateway, stops its model and removes its home.
func (g *Gateway) Close() {
	g.Kill()
	g.Model.Close()
	if g.releasePort != nil {
		g.releasePort()
		g.releasePort = nil
	}
	_ = os.RemoveAll(g.home)
}
