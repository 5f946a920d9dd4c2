package guestpolicy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Ref is a model's full name.
type Ref struct{ Provider, ID string }

// String returns provider/model.
func (r Ref) String() string { return r.Provider + "/" + r.ID }

// parseRef leaves the provider empty for a name that has none.
func parseRef(name string) Ref {
	provider, id, qualified := strings.Cut(strings.TrimSpace(name), "/")
	if !qualified {
		return Ref{ID: provider}
	}
	return Ref{strings.ToLower(strings.TrimSpace(provider)), strings.TrimSpace(id)}
}

// builtInAliases apply to those of the models that agents.defaults.models lists.
var builtInAliases = map[string]string{
	"anthropic/claude-opus-5": "opus", "anthropic/claude-sonnet-5": "sonnet",
	"openai/gpt-5.4": "gpt", "openai/gpt-5.4-mini": "gpt-mini", "openai/gpt-5.4-nano": "gpt-nano",
	"google/gemini-3.1-pro-preview": "gemini", "google/gemini-3-flash-preview": "gemini-flash",
	"google/gemini-3.1-flash-lite": "gemini-flash-lite",
}

// profileSuffix splits model@profile. A date or a quantization after an @ belongs to the model.
var profileSuffix = regexp.MustCompile(`(?i)^((?:.*/)?[^/@]+(?:@\d{8})?(?:@(?:i?q\d\w*|\d+bit))?)(?:@([^/]+))?$`)

func splitProfile(name string) (model, profile string) {
	name = strings.TrimSpace(name)
	if strings.Contains(name, "@") {
		if parts := profileSuffix.FindStringSubmatch(name); parts != nil {
			return parts[1], parts[2]
		}
	}
	return name, ""
}

// resolve returns every model that a name may stand for. OpenClaw's order of preference
// differs from one setting to the next, so an ambiguous name is held to all its meanings.
// usualProvider is the one that OpenClaw assumes for a name that has none.
func (g *Guest) resolve(name, usualProvider string) []Ref {
	name, _ = splitProfile(name)
	if name == "" {
		return nil
	}
	literal := parseRef(name)
	found := g.aliased(name, usualProvider)
	switch {
	case literal.Provider != "":
		return append(found, literal)
	case len(found) > 0:
		return found
	case strings.HasPrefix(name, "openrouter:"):
		return []Ref{{"openrouter", name}}
	}
	found = filter(g.configuredModels(), func(ref Ref) bool { return strings.EqualFold(ref.ID, name) })
	return append(found, Ref{usualProvider, name})
}

// aliased returns the models that have name as their alias, with or without their provider before it.
func (g *Guest) aliased(name, usualProvider string) []Ref {
	var found []Ref
	for _, entries := range g.modelMaps() {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			ref := parseRef(key)
			ref.Provider = cmp.Or(ref.Provider, usualProvider)
			alias := strings.TrimSpace(cmp.Or(entries[key].Alias, builtInAliases[key]))
			if alias != "" && (strings.EqualFold(name, alias) || strings.EqualFold(name, ref.Provider+"/"+alias)) {
				found = append(found, ref)
			}
		}
	}
	return found
}

// configuredModels lists the models that the settings name with their provider.
func (g *Guest) configuredModels() []Ref {
	var refs []Ref
	for _, entries := range g.modelMaps() {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			refs = append(refs, parseRef(key))
		}
	}
	providers := g.Config.Models.Providers
	for _, name := range slices.Sorted(maps.Keys(providers)) {
		for _, entry := range providers[name].Models {
			refs = append(refs, parseRef(name+"/"+entry.ID))
		}
	}
	return filter(refs, func(ref Ref) bool { return ref.Provider != "" && ref.ID != "*" })
}

// modelMaps returns the guest's settings for each model, and then the shared ones.
func (g *Guest) modelMaps() []map[string]modelEntry {
	return []map[string]modelEntry{g.agent().Models, g.defaults().Models}
}

// entriesFor returns the entries whose key is the model's name, with or without its provider.
func entriesFor(entries map[string]modelEntry, ref Ref) []modelEntry {
	var found []modelEntry
	for key, entry := range entries {
		if parseRef(key) == ref || strings.TrimSpace(key) == ref.ID {
			found = append(found, entry)
		}
	}
	return found
}

// definition returns what models.providers says of a model and of its provider.
func (g *Guest) definition(ref Ref) (provider, providerModel) {
	for name, p := range g.Config.Models.Providers {
		if !strings.EqualFold(strings.TrimSpace(name), ref.Provider) {
			continue
		}
		for _, entry := range p.Models {
			if entry.ID == ref.ID || parseRef(entry.ID) == ref {
				return p, entry
			}
		}
		return p, providerModel{}
	}
	return provider{}, providerModel{}
}
