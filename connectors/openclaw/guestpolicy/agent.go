package guestpolicy

import (
	"cmp"
	"path"
	"strings"
)

// checkAgent checks that the guest is an agent apart from the owner's, and confined to its own folder.
func (g *Guest) checkAgent() *Problem {
	guest, exists := g.Config.Agents.Entries[g.Settings.Agent]
	confined := cmp.Or(guest.Tools.FS.WorkspaceOnly, g.Config.Tools.FS.WorkspaceOnly)
	switch {
	case !exists:
		return g.Unsafe(runInit, "it does not exist")
	case g.Settings.Agent == g.Owner:
		return g.Unsafe("Name another agent in guest.agent, then run `sideclaw init`.", "it is the owner's agent")
	case len(guest.Tools.Allow) == 0 && !guest.Tools.DeniesAll():
		return g.Unsafe(runInit, "it has no tools.allow list")
	case confined == nil || !*confined:
		return g.Unsafe(runInit, "tools.fs.workspaceOnly is not true")
	case guest.Workspace == "":
		return g.Unsafe(runInit, "it has no workspace of its own")
	case strings.HasSuffix(strings.TrimRight(g.Config.MCP.Servers[Server].URL, "/"), "/mcp"):
		return g.Unsafe(runInit, "its MCP server is the owner's /mcp, not /mcp/guest")
	case cmp.Or(guest.Runtime.Type, "embedded") != "embedded":
		return g.Unsafe(runInit, "its runtime.type is %q, so an outside program runs it", guest.Runtime.Type).
			fixedBy(g.set(nil, "runtime"))
	}
	for other, entry := range g.Config.Agents.Entries {
		workspace := entry.Workspace
		if other == g.Owner {
			workspace = cmp.Or(workspace, g.defaults().Workspace, "~/.openclaw/workspace")
		}
		if other != g.Settings.Agent && workspace != "" && Holds(guest.Workspace, workspace) {
			return g.Unsafe(runInit, "its workspace is, or holds, that of the agent %q", other)
		}
	}
	return g.checkWorkingDirectory()
}

// checkWorkingDirectory is needed because workspaceOnly confines the file tools to cwd, where one is set.
func (g *Guest) checkWorkingDirectory() *Problem {
	guest := g.agent()
	folder := cmp.Or(guest.CWD, g.defaults().CWD, guest.Workspace)
	if Holds(guest.Workspace, folder) || len(g.granted(groups["group:fs"])) == 0 {
		return nil
	}
	return g.Unsafe(runInit, "its file tools work in the cwd %s, outside its workspace", folder).
		fixedBy(g.set(guest.Workspace, "cwd"))
}

// Holds reports whether the folder outer is inner or contains it. The gateway's
// home is not known here, so "~" may stand for any start of the other path.
func Holds(outer, inner string) bool {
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
