// Package demo runs the real sidecar between the sandbox's hub, relay and gateway.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/sidecar"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/text"
	"github.com/sideclaw/sideclaw/server/access"
)

// Options says how to run the demo.
type Options struct {
	// OpenClaw uses the user's real gateway instead of the scripted one.
	OpenClaw bool
	// User says where the user's settings are. They are read only for OpenClaw.
	User config.Options
	Out  io.Writer
	Log  *slog.Logger
}

// Run shows a task, a mention and a flow, then serves until ctx ends.
func Run(ctx context.Context, options Options) error {
	peers, err := stage.Start(stage.Options{Gateway: sandbox.GatewayOptions{Script: scriptedAgent}})
	if err != nil {
		return err
	}
	defer peers.Close()
	home, err := os.MkdirTemp("", "sideclaw-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	env := peers.Env(home)
	for _, name := range []string{"SOCIETY_AI_API_PORT", "SIDECLAW_API_LOCAL_USERS"} {
		env[name] = os.Getenv(name)
	}
	getenv := func(name string) string { return env[name] }
	settings, err := config.Load(config.Options{Getenv: getenv, Networks: connectors.Networks()})
	if err == nil && options.OpenClaw {
		err = useRealGateway(&settings, options.User)
	}
	if err != nil {
		return err
	}
	running, err := sidecar.Start(sidecar.Options{Settings: settings, Log: options.Log, Demo: remoteUser(peers)})
	if err != nil {
		return err
	}
	tour := tour{Stage: peers, out: options.Out, url: running.URL}
	tour.token, err = tokenIfNeeded(settings)
	if err == nil {
		err = tour.show(ctx, options.OpenClaw)
	}
	if err == nil {
		<-ctx.Done()
	}
	stopCtx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, running.Stop(stopCtx))
}

// useRealGateway takes the user's gateway, guest and port, which their skills and MCP servers call.
func useRealGateway(settings *config.Settings, user config.Options) error {
	own, err := config.Load(user)
	if err != nil {
		return err
	}
	if url, err := statedir.URL(own.StateDir); err == nil {
		_, address, _ := strings.Cut(url, "://")
		if conn, err := net.DialTimeout("tcp", address, time.Second); err == nil {
			_ = conn.Close()
			return fmt.Errorf("a real sideclaw is running at %s, and the agent's skills would reach it and pay real agents; stop it first", url)
		}
	}
	settings.Gateway, settings.Guest = own.Gateway, own.Guest
	// On any other port, the skills would reach whatever holds this one.
	settings.API.Port, settings.API.PortIsExplicit = own.API.Port, true
	settings.API.LocalUsers = own.API.LocalUsers
	// The token that OpenClaw and the skill send, if any, was signed with the user's key.
	if key, err := access.LocalKey(own.StateDir).Reveal(); err == nil {
		return statedir.WriteLine(settings.StateDir, access.LocalKeyFile, key)
	}
	return nil
}

// tokenIfNeeded returns a token for the printed commands and the console, or "" where they need none.
func tokenIfNeeded(settings config.Settings) (string, error) {
	if access.CheckLocalUsers(settings.API.LocalUsers) == nil {
		return "", nil
	}
	return access.Issue(access.LocalKey(settings.StateDir), "demo", access.Scopes, 24*time.Hour)
}

// scriptedAgent stands for the model. It writes word by word, so that streaming can be seen.
func scriptedAgent(ctx context.Context, run *sandbox.Run) (string, error) {
	asked := text.Line(stage.Question(run.Message))
	reply := fmt.Sprintf("Scripted answer from the agent %q to “%s” (turn %d of this conversation).", run.AgentID, asked, len(run.Earlier)+1)
	for _, word := range strings.SplitAfter(reply, " ") {
		run.Stream(word)
		select {
		case <-time.After(15 * time.Millisecond):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return reply, nil
}
