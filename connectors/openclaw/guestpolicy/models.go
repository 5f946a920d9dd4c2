package guestpolicy

import (
	"cmp"
	"slices"
	"strings"
)

// role is why a guest's turn can reach a model.
type role string

const (
	primary  role = "model"
	fallback role = "fallback model"
	// override is a model that was chosen for one session.
	override role = "session's model"
	// utility writes titles and recaps from what strangers said.
	utility role = "utility model"
)

// model is one that a guest's turn can reach.
type model struct {
	Ref
	role role
	// key is the setting that names a model of any other role than those above.
	key string
	// hasProfile says that the name chose a login, whatever auth.order says.
	hasProfile bool
}

// defaultModel is OpenClaw's choice when the settings name no model and define none.
const defaultModel = "openai/gpt-6-astra"

// smallModels are the utility models that OpenClaw derives from the provider that answered.
var smallModels = map[string]string{"anthropic": "anthropic/claude-haiku-4-5", "openai": "openai/gpt-5.6-luna"}

// modelTools let the model, and so a stranger, choose another model.
var modelTools = []string{"session_status", "sessions", "sessions_spawn"}

// models lists every model that a guest's turn can reach, the primary first.
func (g *Guest) models() []model {
	all := slices.Concat(g.chain(), g.secondaryModels(), g.reportedModels())
	var distinct []model
	for _, m := range all {
		isRepeat := slices.ContainsFunc(distinct, func(seen model) bool {
			// A utility model runs no tools, so its entry cannot stand in for one of another role.
			return seen.Ref == m.Ref && seen.hasProfile == m.hasProfile && seen.role != utility
		})
		if !isRepeat {
			distinct = append(distinct, m)
		}
	}
	return distinct
}

// chain lists the primary model and its fallbacks.
func (g *Guest) chain() []model {
	own, shared := g.agent().Model, g.defaults().Model
	fallbacks := own.Fallbacks
	// An agent with a primary model of its own inherits no fallbacks.
	if strings.TrimSpace(own.Primary) == "" {
		fallbacks = inherit(own.Fallbacks, shared.Fallbacks)
	}
	return append(g.primaryModels(), g.named(fallback, "", fallbacks...)...)
}

// primaryModels has more than one model if the name is ambiguous, and none if OpenClaw picks among those defined.
func (g *Guest) primaryModels() []model {
	name := cmp.Or(strings.TrimSpace(g.agent().Model.Primary), strings.TrimSpace(g.defaults().Model.Primary))
	if name == "" && len(g.Config.Models.Providers) == 0 {
		name = defaultModel
	}
	// A primary model without a provider takes that of the one configured model of its name.
	usualProvider := parseRef(defaultModel).Provider
	if refs := g.resolve(name, usualProvider); len(refs) > 0 {
		usualProvider = refs[0].Provider
	}
	return g.modelsOf(name, usualProvider, model{role: primary})
}

func (g *Guest) primaryProvider() string {
	if models := g.primaryModels(); len(models) > 0 {
		return models[0].Provider
	}
	return parseRef(defaultModel).Provider
}

func (g *Guest) named(r role, key string, names ...string) []model {
	var models []model
	for _, name := range names {
		if name != "" {
			models = append(models, g.modelsOf(name, g.primaryProvider(), model{role: r, key: key})...)
		}
	}
	return models
}

func (g *Guest) modelsOf(name, usualProvider string, template model) []model {
	_, profile := splitProfile(name)
	template.hasProfile = profile != ""
	var models []model
	for _, ref := range g.resolve(name, usualProvider) {
		template.Ref = ref
		models = append(models, template)
	}
	return models
}

// secondaryModels lists the models that OpenClaw gives a guest's text to outside the chain.
// channels.modelByChannel is not among them, since sideclaw's sessions have no channel.
func (g *Guest) secondaryModels() []model {
	own, shared := g.agent(), g.defaults()
	var models []model
	add := func(r role, key string, names ...string) { models = append(models, g.named(r, key, names...)...) }

	add("compaction model", "agents.defaults.compaction.model", shared.Compaction.Model)
	add("memory flush model", "agents.defaults.compaction.memoryFlush.model", shared.Compaction.MemoryFlush.Model)
	add("image model", "agents.defaults.imageModel", shared.ImageModel.names()...)
	if len(g.granted([]string{"pdf"})) > 0 {
		add("PDF model", "agents.defaults.pdfModel", shared.PDFModel.names()...)
	}
	if len(g.granted([]string{"sessions_spawn"})) > 0 {
		add("sub-agent model", g.key("subagents.model"), own.Subagents.Model.names()...)
		add("sub-agent model", "agents.defaults.subagents.model", shared.Subagents.Model.names()...)
	}
	if len(g.granted(modelTools)) > 0 {
		add("selectable model", g.key("modelPolicy.allow"), g.selectableModels()...)
	}
	// OpenClaw repeats a request that OpenAI refused as a security risk on another model.
	failover := shared.EmbeddedAgent.CyberFailover
	usesOpenAI := slices.ContainsFunc(g.chain(), func(m model) bool { return m.Provider == "openai" })
	if usesOpenAI && failover.Mode != "off" {
		name := cmp.Or(failover.Model, "openai/gpt-daybreak-blue-latest")
		add("failover model", "agents.defaults.embeddedAgent.cyberFailover.model", name)
	}
	if chosen := cmp.Or(own.UtilityModel, shared.UtilityModel); chosen != nil {
		add(utility, "", *chosen)
		return models
	}
	for _, m := range g.chain() {
		add(utility, "", smallModels[m.Provider])
	}
	return models
}

// selectableModels returns the closed list of models that a session may switch to, or nil if the choice is open.
func (g *Guest) selectableModels() []string {
	allowed := inherit(g.agent().ModelPolicy.Allow, g.defaults().ModelPolicy.Allow)
	if slices.ContainsFunc(allowed, func(name string) bool { return strings.Contains(name, "*") }) {
		return nil
	}
	return allowed
}

// checkModelSwitch checks that no tool can move a turn to a model that was not checked.
func (g *Guest) checkModelSwitch() *Problem {
	tools := g.granted(modelTools)
	if len(tools) == 0 || len(g.selectableModels()) > 0 {
		return nil
	}
	const reason = "with %s it can choose any model, and so any runtime"
	var names []string
	for _, m := range g.chain() {
		names = append(names, m.String())
	}
	if len(names) == 0 {
		return g.needsModel(reason, join(tools))
	}
	return g.Unsafe(runInit, reason, join(tools)).fixedBy(g.set(slices.Compact(names), "modelPolicy", "allow"))
}
