package guestpolicy

import (
	"cmp"
	"slices"
	"strings"
)

// Tool is a tool that the gateway lists for a session.
type Tool struct {
	ID     string `json:"id"`
	Plugin string `json:"pluginId"`
}

func toolNamed(name string) Tool { return Tool{name, pluginOf(name)} }

// normalize gives a tool's name, or an entry of a list, the form that OpenClaw compares.
func normalize(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	return cmp.Or(aliases[name], name)
}

// members returns the tools of a group, or nil for any other entry.
func members(entry string) []string {
	if entry == "group:openclaw" {
		return openclawGroup
	}
	return groups[entry]
}

// matches reports whether name fits a pattern in which only * is special.
func matches(pattern, name string) bool {
	head, tail, isPattern := strings.Cut(pattern, "*")
	rest, startsAlike := strings.CutPrefix(name, head)
	if !isPattern || !startsAlike {
		return pattern == name
	}
	for skip := len(rest); skip >= 0; skip-- { // from the end, where nearly every pattern has its *
		if matches(tail, rest[skip:]) {
			return true
		}
	}
	return false
}

// lists reports whether a list has the tool by name, alias, pattern, group or plugin.
func lists(list []string, tool Tool) bool {
	name := normalize(tool.ID)
	return slices.ContainsFunc(list, func(entry string) bool {
		entry = normalize(entry)
		byPlugin := tool.Plugin != "" && (entry == "group:plugins" || entry == normalize(tool.Plugin))
		return byPlugin || matches(entry, name) || slices.Contains(members(entry), name)
	})
}

// allows is lists for an allow list, on which one tool can imply another.
func allows(list []string, tool Tool) bool {
	for parent, child := range implied {
		if normalize(tool.ID) == child && lists(list, Tool{ID: parent}) {
			return true
		}
	}
	return lists(list, tool)
}

// leavesOut reports whether the policy has an allow list that lacks the tool.
func (p Policy) leavesOut(tool string) bool {
	return len(p.Allow) > 0 && !allows(slices.Concat(p.Allow, p.AlsoAllow), toolNamed(tool))
}

func (p Policy) denies(tool string) bool { return lists(p.Deny, toolNamed(tool)) }

// DeniesAll reports whether the policy leaves no tool at all.
func (p Policy) DeniesAll() bool { return slices.Contains(p.Deny, "*") }

// AllowList is the tools.allow that the guest should have.
func (g *Guest) AllowList() []string { return append([]string{ServerTools}, g.Settings.Tools...) }

// requested returns those of the tools that the owner named, and did not deny the guest.
func (g *Guest) requested(tools []string) []string {
	own, named := g.agent().Tools, g.AllowList()
	return filter(tools, func(tool string) bool { return allows(named, toolNamed(tool)) && !own.denies(tool) })
}

// granted returns the requested tools that the guest's allow list has already.
func (g *Guest) granted(tools []string) []string {
	return slices.DeleteFunc(g.requested(tools), g.agent().Tools.leavesOut)
}

// checkNamedTools checks that the guest has no tool but those that the owner named in sideclaw's settings.
func (g *Guest) checkNamedTools() *Problem {
	var tools []Tool
	if own := g.agent().Tools; !own.DeniesAll() {
		for _, entry := range slices.Concat(own.Allow, own.AlsoAllow) {
			for _, name := range inherit(members(normalize(entry)), []string{entry}) {
				tools = append(tools, toolNamed(name))
			}
		}
	}
	tools = append(tools, g.reported().Tools...)
	var extra []string
	for _, tool := range tools {
		if !allows(g.AllowList(), tool) && !slices.Contains(extra, tool.ID) {
			extra = append(extra, tool.ID)
		}
	}
	if len(extra) == 0 {
		return nil
	}
	const remedy = "Run `sideclaw init` to take that away. To allow it, name it in guest.tools and restart sideclaw."
	return g.Unsafe(remedy, "it can use %s", join(extra))
}

func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

func join(names []string) string { return strings.Join(names, ", ") }
