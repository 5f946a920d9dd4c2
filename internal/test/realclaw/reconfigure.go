package realclaw

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/mergepatch"
	"github.com/sideclaw/sideclaw/internal/statedir"
)

const reloadLimit = time.Minute

// Reconfigure lays a JSON merge patch over the settings that the gateway had at the first call.
// It waits until the gateway has taken them up, or has found them invalid.
func (g *Gateway) Reconfigure(ctx context.Context, patch string) error {
	if g.base == nil {
		base, err := g.readSettings()
		if err != nil {
			return err
		}
		// A patch sorts the agents, and unless one is named the gateway's default is the first.
		g.base, err = mergepatch.Apply(base, []byte(`{"agents":{"defaults":{"systemAgent":{"agentId":"main"}}}}`))
		if err != nil {
			return err
		}
	}
	return g.writeSettings(ctx, g.base, patch)
}

// Patch is Reconfigure on top of the present settings.
func (g *Gateway) Patch(ctx context.Context, patch string) error {
	present, err := g.readSettings()
	if err != nil {
		return err
	}
	return g.writeSettings(ctx, present, patch)
}

func (g *Gateway) readSettings() ([]byte, error) {
	home := map[string]string{"HOME": g.home, "USERPROFILE": g.home}
	file, err := config.ReadOpenClaw(config.Options{Getenv: func(name string) string { return home[name] }})
	return file.JSON, err
}

// revision is what config.get says of the file and of the settings in force.
type revision struct {
	Valid                                       bool
	Hash, ConfigRevisionHash, AppliedConfigHash string
}

func (g *Gateway) revision(ctx context.Context) (r revision, err error) {
	payload, err := g.Call(ctx, "config.get", "{}")
	if err == nil {
		err = json.Unmarshal(payload, &r)
	}
	return r, err
}

func (g *Gateway) writeSettings(ctx context.Context, base []byte, patch string) error {
	ctx, cancel := context.WithTimeout(ctx, reloadLimit)
	defer cancel()
	settings, err := mergepatch.Apply(base, []byte(patch))
	if err != nil {
		return err
	}
	if present, _ := os.ReadFile(g.ConfigPath()); string(present) == string(settings) {
		return nil
	}
	before, err := g.revision(ctx)
	if err != nil {
		return err
	}
	// The gateway must never see half a file.
	if err := statedir.WriteFile(g.ConfigPath(), settings); err != nil {
		return err
	}
	for {
		now, err := g.revision(ctx)
		isTakenUp := !now.Valid || now.ConfigRevisionHash == now.AppliedConfigHash
		if err == nil && now.Hash != before.Hash && isTakenUp {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("realclaw: the gateway did not take up %s\n%s", patch, g.Output())
		}
	}
}
