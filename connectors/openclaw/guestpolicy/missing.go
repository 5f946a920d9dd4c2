package guestpolicy

import (
	"fmt"
	"slices"
	"strings"
)

// missingTools collects the causes of missing tools, each once, so that one remedy covers them all.
type missingTools struct {
	causes, remedies []string
	edits            []Edit
}

func (s *missingTools) add(cause, remedy string, edits ...Edit) {
	if slices.Contains(s.causes, cause) {
		return
	}
	s.causes = append(s.causes, cause)
	s.edits = append(s.edits, edits...)
	if !slices.Contains(s.remedies, remedy) {
		s.remedies = append(s.remedies, remedy)
	}
}

// checkMissingTools works from the settings, since the gateway lists no MCP tool before a session's first run.
func (g *Guest) checkMissingTools() *Problem {
	var s missingTools
	own := g.agent().Tools
	hasTools := slices.ContainsFunc(own.Allow, func(entry string) bool { return !own.denies(entry) })
	if !hasTools {
		g.findAllowLists(&s)
	} else {
		g.findServerProblems(&s)
		g.findRemovedTools(&s)
	}
	if len(s.causes) == 0 {
		return nil
	}
	message := fmt.Sprintf("the agent %q lacks tools, so strangers' turns fail or can do less: %s",
		g.Settings.Agent, strings.Join(s.causes, "; "))
	return newProblem(ToolsMissing, message, strings.Join(s.remedies, " ")).fixedBy(s.edits...)
}

// findAllowLists is for a guest that is denied every tool. OpenClaw runs it only if no allow list applies to it.
func (g *Guest) findAllowLists(s *missingTools) {
	const cause = "it is denied every tool, and OpenClaw fails such a run while %s applies"
	own := g.agent().Tools
	undo := fmt.Sprintf("Remove %s from openclaw.json, then run `sideclaw init`.", g.key("tools.deny"))
	switch {
	case len(own.Allow) > 0 && own.DeniesAll():
		s.add(fmt.Sprintf(cause, g.key("tools.allow")), runInit, g.set(nil, "tools", "allow"))
	case len(own.Allow) > 0:
		s.add(fmt.Sprintf(cause, g.key("tools.allow")), undo)
	}
	if !own.DeniesAll() {
		return
	}
	for _, l := range g.layers() {
		if l.Profile == "" && len(l.Allow)+len(l.AlsoAllow) > 0 {
			s.add(fmt.Sprintf(cause, l.key+".allow"), undo)
		}
	}
}

// wantedTools are those of /mcp/guest, and those of OpenClaw's that the owner named one by one.
func (g *Guest) wantedTools() []string {
	wanted := serverTools()
	for _, entry := range g.Settings.Tools {
		if slices.Contains(coreTools, normalize(entry)) {
			wanted = append(wanted, normalize(entry))
		}
	}
	return g.granted(wanted)
}

func serverTools() []string {
	var tools []string
	for _, name := range ServerToolNames {
		tools = append(tools, Server+"__"+name)
	}
	return tools
}

// abbreviate puts the pattern in place of the server's tools, if all that the guest should have are there.
func (g *Guest) abbreviate(tools []string) []string {
	all := g.granted(serverTools())
	if len(all) == 0 || len(without(all, tools)) > 0 {
		return tools
	}
	return append([]string{ServerTools}, without(tools, all)...)
}

func (g *Guest) findServerProblems(s *missingTools) {
	wanted := g.granted(serverTools())
	server, exists := g.Config.MCP.Servers[Server]
	switch {
	case len(wanted) == 0:
		return
	case !exists:
		s.add("the MCP server "+Server+" is not registered", runInit)
	case !server.IsOn():
		s.add("the MCP server "+Server+" is disabled", runInit)
	}
	policy := Policy{Allow: server.ToolFilter.Include, Deny: server.ToolFilter.Exclude}
	removed := filter(wanted, func(tool string) bool {
		name := strings.TrimPrefix(tool, Server+"__")
		return policy.leavesOut(name) || policy.denies(name)
	})
	if len(removed) > 0 {
		const key = "mcp.servers." + Server + ".toolFilter"
		s.add(key+" removes "+join(g.abbreviate(removed)), "Remove "+key+" from openclaw.json."+g.denyHint(removed))
	}
}

func (g *Guest) findRemovedTools(s *missingTools) {
	wanted := g.wantedTools()
	for _, l := range g.layers() {
		if removed := filter(wanted, l.leavesOut); len(removed) > 0 {
			g.addLeftOut(s, l, removed)
		}
		if removed := filter(wanted, l.denies); len(removed) > 0 {
			g.addDenied(s, l, removed)
		}
	}
	for _, m := range g.chain() {
		if _, entry := g.definition(m.Ref); entry.Compat.SupportsTools != nil && !*entry.Compat.SupportsTools {
			s.add(fmt.Sprintf("its %s %s does not support tools", m.role, m),
				"Run `sideclaw init --guest-model PROVIDER/MODEL` with a model that supports tools.")
		}
	}
}

func (g *Guest) addLeftOut(s *missingTools, l layer, removed []string) {
	names := g.abbreviate(removed)
	cause := fmt.Sprintf("%s.allow leaves out %s", l.key, join(names))
	if l.Profile != "" {
		cause = fmt.Sprintf("%s.profile, which is %q, leaves out %s", l.key, l.Profile, join(names))
	}
	if l.admit != nil {
		s.add(cause, runInit+l.note, l.admit(names))
		return
	}
	s.add(cause, fmt.Sprintf("In openclaw.json, add %s to %s.allow.%s%s", join(names), l.key, l.note, g.denyHint(removed)))
}

func (g *Guest) addDenied(s *missingTools, l layer, removed []string) {
	entries := filter(l.Deny, func(entry string) bool {
		return slices.ContainsFunc(removed, Policy{Deny: []string{entry}}.denies)
	})
	const remedy = "In openclaw.json, move %s from %s.deny to the tools.deny of the agents that it is meant for."
	cause := l.key + ".deny removes " + join(g.abbreviate(removed))
	s.add(cause, fmt.Sprintf(remedy, join(entries), l.key)+g.denyHint(removed))
}

// denyHint tells an owner who removed some tools on purpose how to say so.
func (g *Guest) denyHint(removed []string) string {
	if len(without(g.wantedTools(), removed)) == 0 {
		return ""
	}
	const advice = " If the guest should do without, add %s to %s instead."
	return fmt.Sprintf(advice, join(g.abbreviate(removed)), g.key("tools.deny"))
}
