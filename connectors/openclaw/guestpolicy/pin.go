package guestpolicy

import (
	"fmt"
	"slices"
)

// CheckModel says why a name cannot be the guest.model, or returns nil.
func (g *Guest) CheckModel(name string) error {
	ref := parseRef(name)
	if !g.mayBeProgram(ref.Provider) {
		return nil
	}
	return fmt.Errorf("%s may run through a program with tools of its own, since %s is neither a known API, "+
		"such as anthropic, nor a provider with a baseUrl in models.providers", name, ref.Provider)
}

// SuggestModel proposes a guest.model: the first of the guest's models that is safe
// as it is, or else the first that can be pinned. It returns "" if there is none.
func (g *Guest) SuggestModel() string {
	chain := g.chain()
	if i := slices.IndexFunc(chain, func(m model) bool { return g.foreignRuntime(m) == "" }); i >= 0 {
		return chain[i].String()
	}
	for _, m := range chain {
		for provider, cli := range cliOf {
			if m.Provider == cli {
				m.Provider = provider
			}
		}
		if !g.mayBeProgram(m.Provider) {
			return m.String()
		}
	}
	return ""
}

// chooseModel makes guest.model the primary model. Of the fallbacks, only the guest's own safe ones stay.
func (g *Guest) chooseModel() []Edit {
	if g.Settings.Model == "" {
		return nil
	}
	own := g.agent().Model
	var edits []Edit
	if own.Primary != g.Settings.Model {
		edits = append(edits, g.set(g.Settings.Model, "model", "primary"))
	}
	safe := filter(own.Fallbacks, func(name string) bool {
		return !slices.ContainsFunc(g.named(fallback, "", name), func(m model) bool { return g.foreignRuntime(m) != "" })
	})
	if own.Fallbacks == nil || len(safe) < len(own.Fallbacks) {
		edits = append(edits, g.set(append([]string{}, safe...), "model", "fallbacks"))
	}
	return edits
}

// pinModels holds every model of a guest with a guest.model to the built-in runtime. It pins even
// those that look safe, since a stored login or a plugin can move them without a trace in the settings.
func (g *Guest) pinModels() []Edit {
	if g.Settings.Model == "" {
		return nil
	}
	own := g.agent()
	var edits []Edit
	for _, m := range g.models() {
		isOwnChoice := own.UtilityModel != nil && !g.mayBeProgram(m.Provider)
		switch {
		case m.role == utility && !isOwnChoice:
			// Strangers' sessions need no titles or recaps, and the guest may have no credential for that model.
			edits = append(edits, g.set("", "utilityModel"))
		case !g.mayBeProgram(m.Provider) && runtimeID(runtimeIn(own.Models, m.Ref)) != builtIn:
			edits = append(edits, g.set(builtIn, "models", m.String(), "agentRuntime", "id"))
		}
	}
	return edits
}
