//go:build e2e && linux

package soak

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/sidecar"
)

// diskVariable makes this test binary serve as sideclaw does. It names the file that holds the disk's state.
const diskVariable = "SOAK_DISK_FILE"

func TestMain(m *testing.M) {
	path := os.Getenv(diskVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	if err := serve(path); err != nil {
		log.Fatal(err)
	}
}

// serve is `sideclaw serve` with a store that can be spoiled, for which the product has no switch.
func serve(diskFile string) error {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings, err := config.Load(config.Options{Networks: connectors.Networks()})
	if err != nil {
		return err
	}
	running, err := sidecar.Start(sidecar.Options{
		Settings:  settings,
		Log:       slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: settings.Log.Level})),
		WrapStore: func(store journal.Store) journal.Store { return spoiledStore{store, diskFile} },
	})
	if err != nil {
		return err
	}
	<-terminated.Done()
	ctx, cancel := context.WithTimeout(context.Background(), sidecar.DrainLimit)
	defer cancel()
	return running.Stop(ctx)
}

// spoiledStore writes as the disk's state says.
type spoiledStore struct {
	journal.Store
	diskFile string
}

func (s spoiledStore) state() diskState {
	state, _ := os.ReadFile(s.diskFile)
	return diskState(state)
}

func (s spoiledStore) Write(batch journal.Batch) error {
	state := s.state()
	fails := state == diskUnreliable && rand.N(2) == 0
	// A write can take its time, or fail, before or after its changes are in the file.
	var err error
	early := rand.N(2) == 0
	if early {
		err = s.Store.Write(batch)
	}
	if fails {
		return errors.Join(err, syscall.EIO)
	}
	if state == diskSlow {
		time.Sleep(rand.N(200 * time.Millisecond))
	}
	for ; state == diskStalled; state = s.state() {
		time.Sleep(10 * time.Millisecond)
	}
	if !early {
		err = s.Store.Write(batch)
	}
	return err
}
