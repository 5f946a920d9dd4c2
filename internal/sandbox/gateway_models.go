package sandbox

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
)

const builtInRuntime = "openclaw"

var errNoModel = errors.New("the selected model was not found by the provider")

// cliProviders maps each CLI backend to the provider whose models it runs.
var cliProviders = map[string]string{"claude-cli": "anthropic", "google-gemini-cli": "google"}

func providerOf(model string) string {
	provider, _, _ := strings.Cut(model, "/")
	return provider
}

// chain lists the models that a session's run tries, in order. There is at least one.
func (g *Gateway) chain(agentID, sessionKey string) []string {
	if chosen := g.opts.SessionModels[sessionKey]; chosen != "" {
		return []string{chosen}
	}
	s := g.settings()
	agent, shared := s.Agents.Entries[agentID], s.Agents.Defaults
	choice := agent.Model
	if choice.Primary == "" {
		choice = modelSetting{shared.Model.Primary, firstGiven(choice.Fallbacks, shared.Model.Fallbacks)}
	}
	names := append([]string{choice.Primary}, choice.Fallbacks...)
	for _, entries := range []map[string]modelEntry{agent.Models, shared.Models} {
		for model, entry := range entries {
			if at := slices.Index(names, entry.Alias); at >= 0 && entry.Alias != "" {
				names[at] = model
			}
		}
	}
	return names
}

// definition returns a model's entry in models.providers, if it has one.
func (s *gatewaySettings) definition(model string) modelEntry {
	provider, id, _ := strings.Cut(model, "/")
	for _, entry := range s.Models.Providers[provider].Models {
		if entry.ID == id {
			return entry
		}
	}
	return modelEntry{}
}

// configuredRuntime is the runtime that the settings give a model, or "".
func (s *gatewaySettings) configuredRuntime(agentID, model string) string {
	own, shared := s.Agents.Entries[agentID].Models, s.Agents.Defaults.Models
	anyModel := providerOf(model) + "/*"
	id := cmp.Or(own[model].Runtime.ID, shared[model].Runtime.ID, s.definition(model).Runtime.ID,
		own[anyModel].Runtime.ID, shared[anyModel].Runtime.ID, s.Models.Providers[providerOf(model)].Runtime.ID)
	if id == "auto" {
		return ""
	}
	return id
}

// reportedRuntime is the runtime that sessions.describe names.
func (g *Gateway) reportedRuntime(agentID, model string) runtimeSetting {
	s := g.settings()
	if id := s.configuredRuntime(agentID, model); id != "" {
		return runtimeSetting{id, "model"}
	}
	logins := slices.Clone(g.opts.StoredLogins)
	for _, profile := range s.Auth.Profiles {
		logins = append(logins, profile.Provider)
	}
	provider := providerOf(model)
	for cli, served := range cliProviders {
		if provider == cli || provider == served && slices.Contains(logins, cli) {
			return runtimeSetting{cli, "implicit"}
		}
	}
	if provider == "openai" && s.Models.Providers[provider].BaseURL == "" {
		return runtimeSetting{"codex", "implicit"}
	}
	return runtimeSetting{builtInRuntime, "implicit"}
}

// actualRuntime differs from what is reported in two cases, as on the real gateway.
func (g *Gateway) actualRuntime(agentID, model string) string {
	reported := g.reportedRuntime(agentID, model)
	switch {
	case cliProviders[providerOf(model)] != "":
		return providerOf(model)
	case reported == runtimeSetting{"codex", "implicit"}: // the sandbox has no Codex plugin
		return builtInRuntime
	}
	return reported.ID
}

// prepare finds the model that serves a run, and returns why the run must fail, if it must.
func (g *Gateway) prepare(run *Run) error {
	s := g.settings()
	for _, model := range g.chain(run.AgentID, run.SessionKey) {
		if runtime := g.actualRuntime(run.AgentID, model); runtime != builtInRuntime {
			g.Programs.Add(runtime)
			return nil
		}
		if slices.Contains(g.opts.FailingModels, model) {
			continue
		}
		policy := s.toolPolicy(run.AgentID, model)
		if policy.isExplicit && len(policy.permitted(slices.Concat(g.mcpTools(), coreTools, pluginTools))) == 0 {
			return errNoTools
		}
		return nil
	}
	return errNoModel
}

// describedModel is the part of a session's description that tells of its first model.
type describedModel struct {
	Provider       string         `json:"modelProvider"`
	Model          string         `json:"model"`
	OverrideSource string         `json:"modelOverrideSource,omitempty"`
	Runtime        runtimeSetting `json:"agentRuntime"`
}

func (g *Gateway) describeModel(agentID, sessionKey string) describedModel {
	model := g.chain(agentID, sessionKey)[0]
	provider, id, _ := strings.Cut(model, "/")
	described := describedModel{Provider: cmp.Or(cliProviders[provider], provider), Model: id}
	described.Runtime = g.reportedRuntime(agentID, model)
	if g.opts.SessionModels[sessionKey] != "" {
		described.OverrideSource = "user"
	}
	return described
}

func (g *Gateway) modelsList(r *gatewayRequest) *gatewayError {
	var p struct{ AgentID string }
	if failure := r.decode(&p, "agentId preparedOnly"); failure != nil {
		return failure
	}
	type row struct {
		Provider string         `json:"provider"`
		ID       string         `json:"id"`
		Tags     []string       `json:"tags"`
		Runtime  runtimeSetting `json:"agentRuntime,omitzero"`
	}
	var list struct {
		Models []row `json:"models"`
	}
	for i, model := range g.chain(p.AgentID, "") {
		provider, id, _ := strings.Cut(model, "/")
		listed := row{Provider: provider, ID: id, Tags: []string{"default"}}
		if i > 0 {
			listed.Tags = []string{"fallback#" + strconv.Itoa(i)}
		}
		// A runtime that comes from a stored login is not shown here.
		if runtime := g.reportedRuntime(p.AgentID, model); runtime.Source == "model" || runtime.ID == "codex" {
			listed.Runtime = runtime
		}
		list.Models = append(list.Models, listed)
	}
	r.respond(list, nil)
	return nil
}

func (g *Gateway) modelsAuthStatus(r *gatewayRequest) *gatewayError {
	type profile struct {
		ID string `json:"profileId"`
	}
	type login struct {
		Provider string    `json:"provider"`
		Serves   string    `json:"authProvider"`
		Profiles []profile `json:"profiles"`
	}
	var status struct {
		Providers []login `json:"providers"`
	}
	for _, cli := range g.opts.StoredLogins {
		status.Providers = append(status.Providers, login{cli, cliProviders[cli], []profile{{cli + ":default"}}})
	}
	r.respond(status, nil)
	return nil
}

func (g *Gateway) health(r *gatewayRequest) *gatewayError {
	var health struct {
		Plugins struct {
			Loaded []string `json:"loaded"`
		} `json:"plugins"`
	}
	health.Plugins.Loaded = []string{"anthropic", "browser", "memory-core", "openai"}
	r.respond(health, nil)
	return nil
}
