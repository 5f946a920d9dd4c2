// Package sidecar wires the settings into a running sideclaw.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/bridge"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/version"
	"github.com/sideclaw/sideclaw/server"
	"github.com/sideclaw/sideclaw/server/metrics"
)

// DrainLimit leaves time to close everything within 25 s of a SIGTERM.
const DrainLimit = 20 * time.Second

const stallLimit = time.Second

// Options is what a sidecar is made of.
type Options struct {
	Settings config.Settings
	Log      *slog.Logger
	// Demo, if set, is served under /demo/.
	Demo http.Handler
	// WrapStore, if set, stands between the bridge and the journal. With it a test fails or stalls writes.
	WrapStore func(journal.Store) journal.Store
}

// Sidecar is one running sideclaw.
type Sidecar struct {
	// URL is where the API can be reached from this machine.
	URL string

	stateDir  string
	bridge    *bridge.Bridge
	server    *server.Server
	links     sync.WaitGroup
	dropLinks context.CancelFunc
}

// Start opens the state folder and the ports, resumes unfinished work, and dials every link.
func Start(options Options) (_ *Sidecar, err error) {
	settings, log := options.Settings, options.Log
	if len(settings.Accounts) == 0 {
		return nil, errors.New("no network is configured; run `sideclaw init`, or try `sideclaw demo`")
	}
	// The journal's lock comes first: a second sideclaw must take nothing from the first.
	s := &Sidecar{stateDir: settings.StateDir}
	opened, err := journal.Open(settings.StateDir, journal.DefaultRetention)
	if err != nil {
		return nil, err
	}
	var store journal.Store = opened
	if options.WrapStore != nil {
		store = options.WrapStore(store)
	}
	var listener, telemetry net.Listener
	defer func() {
		if err != nil {
			for _, open := range []net.Listener{listener, telemetry} {
				if open != nil {
					_ = open.Close()
				}
			}
			_ = store.Close()
		}
	}()
	device, err := openclaw.LoadDevice(settings.StateDir)
	if err != nil {
		return nil, err
	}
	if listener, err = server.Listen(settings.API); err != nil {
		return nil, err
	}
	if address := settings.API.TelemetryAddress; address != "" {
		if telemetry, err = net.Listen("tcp", address); err != nil {
			return nil, fmt.Errorf("cannot serve telemetry: %w", err)
		}
	}

	parts := server.Options{Settings: settings, Journal: opened, Metrics: metrics.New(), Log: log, Demo: options.Demo}
	s.bridge = bridge.New(bridge.Options{
		Store: store, Limits: settings.Limits, Observer: parts.Metrics, Log: log, LogText: settings.Log.MessageText,
	})
	parts.Bridge = s.bridge
	parts.Gateway = openclaw.New(openclaw.Options{
		Settings: settings.Gateway, Guest: settings.Guest, Device: device, Version: version.String(), Log: log, States: s.bridge,
	})
	for _, account := range settings.Accounts {
		parts.Connectors = append(parts.Connectors, account.Connect(log))
	}
	if err = s.bridge.Start(parts.Gateway, parts.Connectors); err != nil {
		return nil, err
	}

	ctx, dropLinks := context.WithCancel(context.Background())
	s.dropLinks = dropLinks
	s.links.Go(func() { parts.Gateway.Supervise(ctx) })
	s.links.Go(func() { parts.Gateway.CleanUp(ctx) })
	for _, connector := range parts.Connectors {
		s.links.Go(func() { connector.Run(ctx, s.bridge) })
	}

	bound := listener.Addr().(*net.TCPAddr)
	s.URL = localURL(bound, settings.API.TLSCertFile != "")
	saveFiles := func() error {
		return errors.Join(prepareLocalTokens(settings, log), statedir.WriteLine(settings.StateDir, statedir.URLFile, s.URL))
	}
	if err := saveFiles(); err != nil {
		log.Warn("the CLI and the skill will not find this sideclaw until the state folder can be written", "error", err)
		s.links.Go(func() {
			for err != nil && link.Sleep(ctx, time.Second) {
				err = saveFiles()
			}
		})
	}
	s.server = server.Start(parts, listener, telemetry)
	if asked := settings.API.Port; asked != 0 && asked != bound.Port {
		log.Warn(fmt.Sprintf("PORT %d IS TAKEN: the API is on %d instead, and scripts with a fixed port will reach another program", asked, bound.Port))
	}
	log.Info("sideclaw is listening", "url", s.URL, "version", version.String())
	return s, nil
}

// Stop lets running turns finish and go out until ctx ends, then closes
// everything. What is left resumes at the next start.
func (s *Sidecar) Stop(ctx context.Context) error {
	s.server.Drain()
	s.bridge.Drain(ctx)
	// A send to a stalled peer ends only when its socket is closed.
	defer time.AfterFunc(stallLimit, s.dropLinks).Stop()
	s.bridge.Stop()
	s.dropLinks()
	s.server.Close()
	s.links.Wait()
	_ = os.Remove(filepath.Join(s.stateDir, statedir.URLFile))
	return s.bridge.Close()
}

func localURL(bound *net.TCPAddr, tls bool) string {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if tls {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}
