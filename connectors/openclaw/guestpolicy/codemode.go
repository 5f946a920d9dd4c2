package guestpolicy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
)

// Code Mode lets the model run JavaScript, whatever the tool policy says. Its default executor is
// node:vm inside the gateway, which OpenClaw's manual says does not contain hostile code. Unless
// configured, it is on for the models that a provider's catalog flags, and the gateway does not say
// which those are. Catalogs gain models, so all but the known older ones of these providers count.
var (
	codeModeProviders = regexp.MustCompile(
		`^(anthropic|openai|azure-openai|google|deepseek|kimi|minimax|moonshot|xiaomi|z[-.]?ai)`)
	unflaggedModels = regexp.MustCompile(
		`^(claude-(3|haiku-4|sonnet-4|opus-4-[0-7]\b)|gpt-(3|4|5\.[0-4]\b|daybreak-blue)|gpt-5(-|$)|o[134]|gemini-[12]|gemma)`)
)

// checkCodeMode checks that none of the models gets to run code in the gateway's process.
func (g *Guest) checkCodeMode(models []model) *Problem {
	if g.isolatesCode() {
		return nil
	}
	for _, m := range models {
		if m.role != utility && g.usesCodeMode(m.Ref) {
			return g.Unsafe("Run `sideclaw init`, which turns Code Mode off for the guest alone.",
				"Code Mode can let its %s %s run JavaScript in the gateway's process", m.role, m)
		}
	}
	return nil
}

// codeModes returns the guest's setting and the shared one.
func (g *Guest) codeModes() (own, shared codeMode) {
	return *cmp.Or(g.agent().Tools.CodeMode, &codeMode{}), *cmp.Or(g.Config.Tools.CodeMode, &codeMode{Enabled: auto})
}

// isolatesCode reports whether Code Mode would use the executor that is made for hostile code.
func (g *Guest) isolatesCode() bool {
	own, shared := g.codeModes()
	return cmp.Or(own.Executor, shared.Executor) == "quickjs"
}

func (g *Guest) usesCodeMode(ref Ref) bool {
	own, shared := g.codeModes()
	switch cmp.Or(codeModeIn(g.agent().Models, ref), own.Enabled, codeModeIn(g.defaults().Models, ref), shared.Enabled) {
	case on:
		return true
	case auto:
		return g.mayPreferCodeMode(ref)
	}
	return false
}

func codeModeIn(entries map[string]modelEntry, ref Ref) activation {
	var found activation
	for _, entry := range entriesFor(entries, ref) {
		if entry.CodeMode == nil {
			continue
		}
		if *entry.CodeMode {
			return on
		}
		found = off
	}
	return found
}

func (g *Guest) mayPreferCodeMode(ref Ref) bool {
	_, entry := g.definition(ref)
	if entry.Compat.CodeMode == "preferred" {
		return true
	}
	// On another endpoint a flag holds only for a model that the provider's entry lists.
	// The gateway copies it into that listing, where the file does not have it.
	if g.hasCustomEndpoint(ref) && (entry.ID == "" || g.Gateway != nil) {
		return false
	}
	return codeModeProviders.MatchString(ref.Provider) && !unflaggedModels.MatchString(ref.ID)
}

// turnOffCodeMode does so for every model, so that a later change of model does not lock strangers out.
func (g *Guest) turnOffCodeMode() []Edit {
	if g.isolatesCode() {
		return nil
	}
	var edits []Edit
	if own, _ := g.codeModes(); own.Enabled != off {
		edits = append(edits, g.set(false, "tools", "codeMode"))
	}
	entries := g.agent().Models
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if enabled := entries[key].CodeMode; enabled != nil && *enabled {
			edits = append(edits, g.set(false, "models", key, "codeMode"))
		}
	}
	return edits
}
