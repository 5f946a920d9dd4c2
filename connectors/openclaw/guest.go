package openclaw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// GuestServer is the name under which OpenClaw knows /mcp/guest.
	GuestServer = "sideclaw-guest"
	// GuestTools matches the tools of /mcp/guest.
	GuestTools = GuestServer + "__*"
	// guestRecheck is how soon status notices that an unsafe guest was mended.
	guestRecheck = 5 * time.Second
)

// gatewayConfig is what is read of config.get.
type gatewayConfig struct {
	Agents struct {
		Defaults agentEntry            `json:"defaults"`
		Entries  map[string]agentEntry `json:"entries"`
	} `json:"agents"`
	Tools toolPolicy `json:"tools"`
	MCP   struct {
		Servers map[string]struct {
			URL string `json:"url"`
		} `json:"servers"`
	} `json:"mcp"`
}

type agentEntry struct {
	Workspace string     `json:"workspace"`
	Tools     toolPolicy `json:"tools"`
}

type toolPolicy struct {
	Allow     []string `json:"allow"`
	AlsoAllow []string `json:"alsoAllow"`
	Deny      []string `json:"deny"`
	FS        struct {
		WorkspaceOnly *bool `json:"workspaceOnly"`
	} `json:"fs"`
}

// agentFor returns the OpenClaw agent that serves a trust level.
func (g *Gateway) agentFor(ctx context.Context, conn *link.Conn, trust task.Trust) (string, error) {
	if trust.IsGuest() {
		return g.options.Guest.Agent, nil
	}
	g.mu.Lock()
	agent := g.ownerAgent
	g.mu.Unlock()
	if agent != "" {
		return agent, nil
	}
	list, err := ask[struct {
		DefaultID string `json:"defaultId"`
	}](ctx, g, conn, "agents.list", struct{}{})
	if err == nil && list.DefaultID == "" {
		err = errors.New("the gateway names no default agent; set SIDECLAW_AGENT")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ownerAgent = list.DefaultID
	return list.DefaultID, err
}

// CheckGuest says why strangers cannot be given the guest agent, or returns nil.
func (g *Gateway) CheckGuest(ctx context.Context) error {
	conn, err := g.Await(ctx)
	if err != nil {
		return err
	}
	return g.checkGuest(ctx, conn, sessionKey(g.options.Guest.Agent, "sideclaw:check"))
}

// watchGuest keeps the status true between guest turns.
func (g *Gateway) watchGuest(ctx context.Context, conn *link.Conn) {
	for due := true; ; {
		if due {
			due = g.checkGuest(ctx, conn, sessionKey(g.options.Guest.Agent, "sideclaw:check")) != nil
		}
		if !link.Sleep(ctx, guestRecheck) {
			return
		}
		g.mu.Lock()
		due = due || g.guestProblem != nil
		g.mu.Unlock()
	}
}

// checkGuest reads the guest's policy and a session's real tools afresh, since
// an edit applies within seconds. Whatever it cannot verify is unsafe.
func (g *Gateway) checkGuest(ctx context.Context, conn *link.Conn, session string) error {
	var checks errgroup.Group
	var policy error
	checks.Go(func() error {
		policy = g.checkPolicy(ctx, conn)
		return nil
	})
	checks.Go(func() error { return g.checkTools(ctx, conn, session) })
	err := checks.Wait()
	// The policy's finding names the cause better.
	if err = cmp.Or(policy, err); isPassing(err) || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.guestProblem = nil
		return nil
	}
	problem := &fault.Problem{
		Code: "guest_unsafe", Message: fmt.Sprintf("strangers are refused, because the agent %q is not safe for them: %v", g.options.Guest.Agent, err),
		Remedy: "Run `sideclaw init`.",
	}
	if g.guestProblem == nil {
		g.options.Log.Warn("the guest agent is unsafe", "error", problem.Message, "remedy", problem.Remedy)
	}
	g.guestProblem = problem
	return fault.New(fault.GuestUnsafe, "%s", problem.Message)
}

func (g *Gateway) checkPolicy(ctx context.Context, conn *link.Conn) error {
	owner, err := g.agentFor(ctx, conn, task.Owner)
	if err != nil {
		return err
	}
	current, err := ask[struct {
		Config gatewayConfig `json:"config"`
	}](ctx, g, conn, "config.get", struct{}{})
	if err != nil {
		return err
	}
	settings, name := current.Config, g.options.Guest.Agent
	guest, exists := settings.Agents.Entries[name]
	confined := cmp.Or(guest.Tools.FS.WorkspaceOnly, settings.Tools.FS.WorkspaceOnly)
	switch {
	case !exists:
		return errors.New("it does not exist")
	case name == owner:
		return errors.New("it is the owner's agent")
	case len(guest.Tools.Allow) == 0 && !slices.Contains(guest.Tools.Deny, "*"):
		return errors.New("it has no tools.allow list")
	case confined == nil || !*confined:
		return errors.New("tools.fs.workspaceOnly is not true")
	case guest.Workspace == "":
		return errors.New("it has no workspace of its own")
	case strings.HasSuffix(strings.TrimRight(settings.MCP.Servers[GuestServer].URL, "/"), "/mcp"):
		return errors.New("its MCP server is the owner's /mcp, not /mcp/guest")
	}
	for other, entry := range settings.Agents.Entries {
		workspace := entry.Workspace
		if other == owner {
			workspace = cmp.Or(workspace, settings.Agents.Defaults.Workspace, "~/.openclaw/workspace")
		}
		if other != name && workspace != "" && holds(guest.Workspace, workspace) {
			return fmt.Errorf("its workspace is, or holds, that of the agent %q", text.Line(other))
		}
	}
	if slices.Contains(guest.Tools.Deny, "*") {
		return nil
	}
	return g.onlyAllowed(slices.Concat(guest.Tools.Allow, guest.Tools.AlsoAllow))
}

// holds reports whether the folder outer is inner or contains it. The gateway's
// home is not known here, so "~" may stand for any start of the other path.
func holds(outer, inner string) bool {
	clean := func(p string) string {
		return strings.TrimSuffix(path.Clean(strings.ReplaceAll(p, `\`, "/")), "/") + "/"
	}
	outer, inner = clean(outer), clean(inner)
	outerRest, outerAtHome := strings.CutPrefix(outer, "~")
	innerRest, innerAtHome := strings.CutPrefix(inner, "~")
	switch {
	case outerAtHome == innerAtHome || outer == "/":
		return strings.HasPrefix(inner, outer) || outer == "/"
	case outerAtHome:
		return strings.Contains(inner, outerRest)
	}
	for end := 2; end <= len(innerRest); end++ {
		if innerRest[end-1] == '/' && strings.HasSuffix(outer, innerRest[:end]) {
			return true
		}
	}
	return false
}

func (g *Gateway) checkTools(ctx context.Context, conn *link.Conn, session string) error {
	type effective struct {
		AgentID string `json:"agentId"`
		Groups  []struct {
			Tools []struct {
				ID string `json:"id"`
			} `json:"tools"`
		} `json:"groups"`
	}
	list := func() (effective, error) {
		return ask[effective](ctx, g, conn, "tools.effective", sessionParams{SessionKey: session})
	}
	tools, err := list()
	if _, refused := errors.AsType[*refusal](err); refused && !isPassing(err) {
		// The session has to exist first. Making one does not call the model.
		if _, err = ask[struct{}](ctx, g, conn, "sessions.create", struct {
			Key string `json:"key"`
		}{session}); err == nil {
			tools, err = list()
		}
	}
	if err != nil {
		return err
	}
	if tools.AgentID != g.options.Guest.Agent {
		return errors.New("the gateway gives its sessions to another agent")
	}
	var ids []string
	for _, group := range tools.Groups {
		for _, tool := range group.Tools {
			ids = append(ids, tool.ID)
		}
	}
	return g.onlyAllowed(ids)
}

// onlyAllowed checks tool names, or patterns of them, against what a guest may have.
func (g *Gateway) onlyAllowed(tools []string) error {
	allowed := append([]string{GuestTools}, g.options.Guest.Tools...)
	tools = slices.DeleteFunc(tools, func(tool string) bool {
		return slices.ContainsFunc(allowed, func(pattern string) bool {
			matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(tool))
			return matches
		})
	})
	if len(tools) > 0 {
		return fmt.Errorf("it can use %s", text.Line(strings.Join(tools, ", ")))
	}
	return nil
}
