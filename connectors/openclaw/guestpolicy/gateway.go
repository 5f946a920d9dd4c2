package guestpolicy

import (
	"cmp"
	"slices"
	"strings"
)

// Gateway is what a running gateway knows beyond its settings.
type Gateway struct {
	Session Session
	// Tools are those that the session has.
	Tools []Tool
	// Plugins are the ids of the loaded plugins, if [Guest.NeedsPlugins].
	Plugins []string
	// Models is from models.list, if [Guest.NeedsModelList]. It leaves out models that have no credential.
	Models []ListedModel
	// Logins is from models.authStatus, if [Guest.NeedsLogins].
	Logins []Login
}

// Session is what sessions.describe says of the next turn's first model.
type Session struct {
	Key            string  `json:"key"`
	Provider       string  `json:"modelProvider"`
	Model          string  `json:"model"`
	OverrideSource string  `json:"modelOverrideSource"`
	Runtime        Runtime `json:"agentRuntime"`
}

func (s Session) ref() Ref { return Ref{s.Provider, s.Model} }

// HasOverride reports whether the session has a model or a runtime that the guest's others do not.
func (s Session) HasOverride() bool {
	hasModel := s.OverrideSource != "" && s.OverrideSource != "default"
	return hasModel || strings.HasPrefix(s.Runtime.Source, "session")
}

// Runtime is the one that the gateway expects to run a model on.
type Runtime struct {
	ID     string `json:"id"`
	Source string `json:"source"`
}

// ListedModel is a row of models.list.
type ListedModel struct {
	Provider string   `json:"provider"`
	ID       string   `json:"id"`
	Tags     []string `json:"tags"`
	Runtime  Runtime  `json:"agentRuntime"`
}

// Login is a row of models.authStatus: the credentials filed under Provider, which serve the models of Serves.
type Login struct {
	Provider string         `json:"provider"`
	Serves   string         `json:"authProvider"`
	Profiles []LoginProfile `json:"profiles"`
	// Order, if not nil, lists the only profiles that are used unasked.
	Order []string `json:"profileOrder"`
}

// LoginProfile is one stored credential.
type LoginProfile struct {
	ID string `json:"profileId"`
}

// reported is empty when only the settings are known.
func (g *Guest) reported() *Gateway { return cmp.Or(g.Gateway, &Gateway{}) }

// NeedsModelList reports whether the turn can reach a model that sessions.describe says nothing of.
func (g *Guest) NeedsModelList() bool {
	return slices.ContainsFunc(g.models(), func(m model) bool {
		// Most guests have a derived utility model, which is on a provider of the chain and needs no list.
		isDerived := m.role == utility && m.String() == smallModels[m.Provider]
		return m.role != primary && m.role != override && !isDerived
	})
}

// NeedsLogins reports whether a stored login could move a model to a CLI unseen. Neither
// config.get nor models.list shows that, and sessions.describe does only for the first model.
func (g *Guest) NeedsLogins() bool {
	open := g.unpinnedModels()
	described := ""
	if len(open) > 0 && open[0].role == primary && !open[0].hasProfile && !g.Gateway.Session.HasOverride() {
		described = open[0].Provider
	}
	return slices.ContainsFunc(open, func(m model) bool {
		return cliOf[m.Provider] != "" && (m.Provider != described || m.hasProfile)
	})
}

// NeedsPlugins reports whether the Codex plugin, if it is there, would take over a model.
func (g *Guest) NeedsPlugins() bool {
	return slices.ContainsFunc(g.unpinnedModels(), func(m model) bool { return m.Provider == "openai" })
}

func (g *Guest) unpinnedModels() []model {
	return filter(g.models(), func(m model) bool { return g.configuredRuntime(m.Ref) == "" })
}

// reportedModels lists the chain as the gateway has resolved it. It knows short forms of names that sideclaw does not.
func (g *Guest) reportedModels() []model {
	if g.Gateway == nil {
		return nil
	}
	session := g.Gateway.Session
	models := []model{{Ref: session.ref(), role: primary}}
	if session.HasOverride() {
		models[0].role = override
	}
	for _, row := range g.Gateway.Models {
		if slices.ContainsFunc(row.Tags, func(tag string) bool { return strings.HasPrefix(tag, "fallback#") }) {
			models = append(models, model{Ref: Ref{row.Provider, row.ID}, role: fallback})
		}
	}
	return models
}

// reportedRuntimes lists what the gateway says that a model runs on.
func (g *Guest) reportedRuntimes(ref Ref) []Runtime {
	var runtimes []Runtime
	if session := g.reported().Session; ref == session.ref() {
		runtimes = append(runtimes, session.Runtime)
	}
	for _, row := range g.reported().Models {
		if ref == (Ref{row.Provider, row.ID}) {
			runtimes = append(runtimes, row.Runtime)
		}
	}
	return runtimes
}
