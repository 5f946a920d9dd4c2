package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/ports"
)

// The subjects that goals name.
const (
	sideclaw = "sideclaw"
	baseline = "baseline"
	official = "official"
)

const (
	startLimit = 30 * time.Second
	// turnSlots lets 64 conversations run at once; sideclaw's default of 6 suits a real gateway.
	turnSlots = 64
)

// subject is a program under measurement.
type subject struct{ name, command string }

func (s subject) usesSocket() bool { return strings.Contains(s.command, "BENCH_SOCKET") }

// doors lists a subject's interfaces. The first is the one that subjects are compared by.
func (s subject) doors() []door {
	switch {
	case s.name == sideclaw:
		return []door{rest, grpcDoor, mcpDoor, cli, hubSocket, relaySocket}
	case s.usesSocket():
		return []door{unixSocket}
	}
	return []door{rest, hubSocket, relaySocket}
}

// instance is one subject on a stage of its own.
type instance struct {
	subject
	*stage.Stage
	*process
	env map[string]string
	// client has no proxy, and keeps a connection for every caller.
	client *http.Client
	// ctx ends with the instance, and its callers' connections with it.
	ctx    context.Context
	cancel context.CancelFunc

	// inboxes has a channel for the answers to each hub task id and relay channel.
	inboxes sync.Map
	serial  atomic.Int64
	// commandCPU adds up the CPU time of CLI processes.
	commandCPU atomic.Int64

	// grpcConn is the newest connection, which the last few gRPC callers share.
	grpcConn    *grpc.ClientConn
	grpcCallers int
}

// prepare sets the stage, and does not start the subject.
func (b *bench) prepare(ctx context.Context, s subject) (*instance, error) {
	home, err := os.MkdirTemp(b.folder, "")
	if err != nil {
		return nil, err
	}
	port, release, err := ports.Reserve(0)
	if err != nil {
		return nil, err
	}
	in := &instance{subject: s, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}}
	in.Stage, err = stage.Start(stage.Options{
		Hub: sandbox.HubOptions{Discard: true, Directory: directory(), OnTaskEvent: in.onTaskEvent},
		// The baseline would answer both frames of a mention.
		Relay:   sandbox.RelayOptions{Discard: true, Mentions: sandbox.MessageOnly, OnMessage: in.onPost},
		Gateway: sandbox.GatewayOptions{Discard: true, MaxConcurrent: turnSlots, Script: echo(0)},
	})
	if err != nil {
		release()
		return nil, err
	}
	in.ctx, in.cancel = context.WithCancel(ctx)
	context.AfterFunc(in.ctx, release)
	in.env = in.Env(home)
	maps.Copy(in.env, map[string]string{
		"PATH": os.Getenv("PATH"), "BENCH_BINARY": b.binary, "BENCH_SOCKET": filepath.Join(home, "socket"),
		"SOCIETY_AI_API_PORT": strconv.Itoa(port), "SIDECLAW_CONCURRENT_TURNS": strconv.Itoa(turnSlots),
		"SIDECLAW_GUEST_TURNS_PER_DAY": "1000000", "SIDECLAW_DELEGATIONS_PER_DAY": "1000000",
	})
	return in, nil
}

// with runs use on a fresh instance that is ready for calls.
func (b *bench) with(ctx context.Context, s subject, use func(*instance) error) error {
	in, err := b.prepare(ctx, s)
	if err != nil {
		return err
	}
	defer in.discard()
	if err = in.launchReady(); err == nil {
		err = use(in)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (in *instance) environment() (env []string) {
	for name, value := range in.env {
		env = append(env, name+"="+value)
	}
	return env
}

func (in *instance) address() string { return "127.0.0.1:" + in.env["SOCIETY_AI_API_PORT"] }

// launch starts the subject and returns how long it took to register.
func (in *instance) launch() (_ time.Duration, err error) {
	began := time.Now()
	if in.process, err = startProcess(in.subject.command, in.environment(), filepath.Join(in.env["HOME"], "output")); err != nil {
		return 0, err
	}
	err = in.await("register", func(ctx context.Context) error { return in.Hub.WaitRegistered(ctx, "") })
	return time.Since(began), err
}

// launchReady starts the subject and waits until it has all of its links.
func (in *instance) launchReady() error {
	if _, err := in.launch(); err != nil || in.usesSocket() {
		return err
	}
	return in.await("connect", func(ctx context.Context) error {
		for status := new(pb.GetStatusResponse); !status.Connected || in.name == sideclaw && !status.AllConnected; {
			if !pause(ctx, 10*time.Millisecond) {
				return ctx.Err()
			}
			if body, err := in.fetch(ctx, http.MethodGet, "/api/status", nil); err == nil {
				_ = decode(body, status)
			}
		}
		return in.Relay.WaitConnected(ctx, in.Agent)
	})
}

func (in *instance) await(what string, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(in.ctx, startLimit)
	defer cancel()
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
			cancel()
		case <-ctx.Done():
		}
	}(in.exited)
	if wait(ctx) != nil {
		return in.explain(errors.New("it did not " + what))
	}
	return nil
}

func (in *instance) discard() {
	in.cancel()
	if in.process != nil {
		in.kill()
	}
	in.client.CloseIdleConnections()
	in.Close()
	_ = os.RemoveAll(in.env["HOME"])
}

// dials counts the sockets that the subject has asked for.
func (in *instance) dials() int {
	return in.Hub.Attempts() + in.Relay.Attempts() + in.Gateway.Attempts()
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
