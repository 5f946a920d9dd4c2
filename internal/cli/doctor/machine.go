package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/server"
)

const neighbourLimit = 2 * time.Second

func (e *checker) checkPrivate(code, path, mode string) {
	if info, err := os.Stat(path); err == nil && path != os.DevNull && setup.OpenToOthers(info) {
		e.add(Warning, code, "Run `chmod "+mode+" "+skill.Quote(path)+"`.", "other users have access to %s", path)
	}
}

// checkState says whether the state folder can be written, and whether a sideclaw that does not answer holds it.
func (e *checker) checkState() (usable, locked bool) {
	dir := e.settings.StateDir
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		var probe *os.File
		if probe, err = os.CreateTemp(dir, ".doctor-*"); err == nil {
			err = errors.Join(probe.Close(), os.Remove(probe.Name()))
		}
	}
	if err != nil {
		e.add(Failure, "state_unusable", "Make it a folder of yours, or name another with `--state-dir`.", "the state folder cannot be written: %v", err)
		return false, false
	}
	e.checkPrivate("state_exposed", dir, "700")

	path := filepath.Join(dir, journal.FileName)
	if _, missing := os.Stat(path); e.status == nil && !errors.Is(missing, fs.ErrNotExist) {
		// The lock is held for a moment only, less than a starting sideclaw waits for it.
		var opened *journal.Journal
		if opened, err = journal.Open(dir, journal.DefaultRetention); err == nil {
			err = opened.Close()
		}
	}
	switch {
	case errors.Is(err, journal.ErrInUse):
		e.add(Failure, "daemon_silent", "See why with `sideclaw status`. If it runs with another API secret or certificate, restart it.",
			"a sideclaw holds the state folder, but does not answer with these settings")
		return true, true
	case errors.Is(err, journal.ErrNewer):
		e.add(Failure, "journal_newer", "Install a newer sideclaw; `sideclaw version` shows this one's.", "%v", err)
	case errors.Is(err, journal.ErrDamaged):
		e.add(Failure, "journal_damaged", "To start afresh, run `mv "+skill.Quote(path)+" "+skill.Quote(path+".damaged")+"`.", "%v", err)
	case err != nil:
		e.add(Failure, "state_unusable", "Make it a file of yours, or name another folder with `--state-dir`.", "%v", err)
	default:
		e.ok("state", "the state folder %s is usable", dir)
	}
	return true, false
}

func (e *checker) checkPorts() {
	if e.status != nil {
		return // it has its ports, and says if one moved
	}
	api := e.settings.API
	listener, err := server.Listen(api)
	port := 0
	if err == nil {
		port = listener.Addr().(*net.TCPAddr).Port
		_ = listener.Close()
	}
	switch {
	case err == nil && (port == api.Port || api.Port == 0):
		e.ok("port", "the API's port is free")
	case e.pluginAnswers():
		e.pluginIsRunning()
	case err != nil:
		e.add(Failure, "port_unusable", "For another port, run `sideclaw init --port PORT`.", "the API cannot listen: %v", err)
	default:
		e.add(Warning, "port_moved", "Stop what holds it, or run `sideclaw init` to settle on another.", "port %d is taken, so the API would move to %d", api.Port, port)
	}
	if api.TelemetryAddress != "" {
		if listener, err := net.Listen("tcp", api.TelemetryAddress); err != nil {
			e.add(Failure, "telemetry_unusable", "Change api.telemetryAddress, then run `sideclaw doctor` again.", "telemetry cannot be served: %v", err)
		} else {
			_ = listener.Close()
		}
	}
}

// pluginAnswers reports whether the API's port gives the plugin's status, which lacks sideclaw's additions.
func (e *checker) pluginAnswers() bool {
	ctx, cancel := context.WithTimeout(e.ctx, neighbourLimit)
	defer cancel()
	var status struct {
		Hub          *struct{} `json:"hub"`
		AllConnected *bool     `json:"all_connected"`
	}
	client := wire.NewClient()
	defer client.DropIdle()
	err := client.JSON(ctx, wire.Request{Method: http.MethodGet, URL: setup.APIURL(e.settings.API, e.settings.API.Port) + "/api/status", Limit: 64 << 10}, &status)
	return err == nil && status.Hub != nil && status.AllConnected == nil
}

// apiPort is the port that OpenClaw has to call, or 0 if it changes with each start.
func (e *checker) apiPort() int { return cmp.Or(int(e.status.GetApi().GetPort()), e.settings.API.Port) }

func (e *checker) pluginIsRunning() {
	e.add(Failure, "old_plugin_running", "Run `sideclaw init`, then `openclaw gateway restart`.",
		"the Society AI plugin is running on port %d, and holds the agent's name", e.settings.API.Port)
}
