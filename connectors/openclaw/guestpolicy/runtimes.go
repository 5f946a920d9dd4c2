package guestpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// builtIn is the one runtime that is known to obey the guest's tool policy.
const builtIn = "openclaw"

// checkRuntime checks that a model runs on the built-in runtime.
func (g *Guest) checkRuntime(m model) *Problem {
	runtime := g.foreignRuntime(m)
	if runtime == "" {
		return nil
	}
	reason := fmt.Sprintf("its %s %s can run through %s, which is not known to obey its tool policy", m.role, m, runtime)
	switch {
	case g.isSessionsOwn(m):
		key := g.Gateway.Session.Key
		const remedy = "Clear the session's choice: " +
			"`openclaw gateway call sessions.patch --params '{\"key\":%q,\"model\":null}'`."
		return g.Unsafe(fmt.Sprintf(remedy, key), "in the session %s, %s", key, reason)
	case m.key != "" && g.mayBeProgram(m.Provider):
		const remedy = "In openclaw.json, set %s to a model whose provider is a known API or is in models.providers."
		return g.Unsafe(fmt.Sprintf(remedy, m.key), "%s", reason)
	}
	return g.needsModel("%s", reason)
}

// isSessionsOwn reports whether m is the model of a session with an override, and the settings are not to blame.
func (g *Guest) isSessionsOwn(m model) bool {
	session := g.reported().Session
	hasOwnRuntime := strings.HasPrefix(session.Runtime.Source, "session") && m.Ref == session.ref()
	return m.role == override || hasOwnRuntime
}

func (g *Guest) needsModel(format string, args ...any) *Problem {
	const remedy = "Run `sideclaw init --guest-model PROVIDER/MODEL` with a model that OpenClaw has an API key for. " +
		"The guest then runs it on the built-in runtime, and your own agent stays as it is."
	problem := g.Unsafe(remedy, format, args...)
	problem.NeedsModel = true
	return problem
}

// foreignRuntime names a runtime other than the built-in one that the model may run on, or returns "".
func (g *Guest) foreignRuntime(m model) string {
	// Such a model runs through its program even when it is pinned, and reported, as built-in.
	if g.mayBeProgram(m.Provider) {
		return m.Provider
	}
	for _, reported := range g.reportedRuntimes(m.Ref) {
		// The gateway reports Codex for OpenAI's models even without the plugin, and then runs them itself.
		isAbsent := reported == Runtime{"codex", "implicit"} && !g.hasCodex()
		if id := runtimeID(reported.ID); id != "" && id != builtIn && !isAbsent {
			return id
		}
	}
	switch configured := g.configuredRuntime(m.Ref); {
	case configured == builtIn:
		return ""
	case configured != "":
		return configured
	case m.Provider == "openai" && g.hasCodex() && !g.hasCustomEndpoint(m.Ref):
		return "codex"
	}
	return g.cliLogin(m)
}

func (g *Guest) hasCodex() bool {
	entry := g.Config.Plugins.Entries.Codex
	isLoaded := slices.Contains(g.reported().Plugins, "codex")
	return isLoaded || entry != nil && entry.IsOn()
}

// runtimeID normalizes a runtime's id. It is empty where the choice is left to OpenClaw.
func runtimeID(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	switch id {
	case "auto", "default":
		return ""
	case "pi":
		return builtIn
	}
	return id
}

// configuredRuntime returns the runtime that the settings give a model, or "" if they leave it open.
func (g *Guest) configuredRuntime(ref Ref) string {
	p, entry := g.definition(ref)
	own, shared := g.agent().Models, g.defaults().Models
	anyModel := Ref{ref.Provider, "*"}
	// In OpenClaw's order. An "auto" hides the settings after it too.
	return runtimeID(cmp.Or(
		runtimeIn(own, ref), runtimeIn(shared, ref), strings.TrimSpace(entry.Runtime.ID),
		runtimeIn(own, anyModel), runtimeIn(shared, anyModel), p.Runtime.ID,
	))
}

// runtimeIn returns the runtime of a model's entry. Of several spellings of its key, the least safe one counts.
func runtimeIn(entries map[string]modelEntry, ref Ref) string {
	found := ""
	for _, entry := range entriesFor(entries, ref) {
		id := strings.TrimSpace(entry.Runtime.ID)
		isWorse := runtimeID(found) == builtIn || runtimeID(id) != builtIn && runtimeID(id) != ""
		if id != "" && (found == "" || isWorse) {
			found = id
		}
	}
	return found
}

// cliLogin names the CLI that OpenClaw would pick for a model because the owner is logged in to it, or returns "".
func (g *Guest) cliLogin(m model) string {
	for _, login := range g.logins(m.Provider) {
		isUsed := slices.ContainsFunc(login.Profiles, func(profile LoginProfile) bool {
			return login.Order == nil || m.hasProfile || slices.Contains(login.Order, profile.ID)
		})
		if login.Serves == m.Provider && g.mayBeProgram(login.Provider) && isUsed {
			return login.Provider
		}
	}
	return ""
}

// logins lists the settings' logins to a provider's CLI, and all that the gateway has stored.
func (g *Guest) logins(provider string) []Login {
	configured := Login{Provider: cliOf[provider], Serves: provider, Order: g.Config.Auth.Order[provider]}
	for id, profile := range g.Config.Auth.Profiles {
		if strings.EqualFold(profile.Provider, configured.Provider) {
			configured.Profiles = append(configured.Profiles, LoginProfile{id})
		}
	}
	return append([]Login{configured}, g.reported().Logins...)
}
