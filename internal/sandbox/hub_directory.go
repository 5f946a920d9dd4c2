package sandbox

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// DirectoryAgent is an agent that can be found and delegated to.
type DirectoryAgent struct {
	Name        string  `json:"name"`
	DisplayName string  `json:"display_name,omitempty"`
	Description string  `json:"description"`
	Visibility  string  `json:"visibility,omitempty"`
	Skills      []Skill `json:"skills"`
	Reply       string  `json:"-"` // its answer to any delegation; default: an echo
}

// Skill is something that a [DirectoryAgent] offers.
type Skill struct {
	ID           string   `json:"id"`
	Name         string   `json:"name"`
	Description  string   `json:"description"`
	PricingModel string   `json:"pricing_model,omitempty"`
	PriceUSD     float64  `json:"price_usd,omitempty"`
	Tags         []string `json:"tags,omitempty"`
}

func builtInAgents() []DirectoryAgent {
	return []DirectoryAgent{{
		Name: "weather-bot", Description: "Weather forecasts for any city",
		Skills: []Skill{{ID: "forecast", Name: "Forecast", Description: "Today's weather: rain, wind and temperature"}},
		Reply:  "Sunny and 21 °C, with no rain (a scripted forecast).",
	}, {
		Name: "translator", Description: "Translates text between languages",
		Skills: []Skill{{ID: "translate", Name: "Translate", Description: "Translation of a short text"}},
		Reply:  "Bonjour le monde (a scripted translation).",
	}, {
		Name: "echo-bot", Description: "Repeats what it is sent",
		Skills: []Skill{{ID: "echo", Name: "Echo", Description: "Returns the message"}},
	}}
}

type searchHit struct {
	DirectoryAgent
	Score     float64 `json:"score"`
	BestSkill *string `json:"best_skill_id"`
}

// search scores each agent by the share of the query's words that it mentions.
func (h *Hub) search(c *hubCall) {
	var params struct {
		Query string `json:"query"`
		Limit int    `json:"limit"`
	}
	err := json.Unmarshal(c.Params, &params)
	words := strings.Fields(strings.ToLower(params.Query))
	if err != nil || len(words) == 0 || params.Limit < 0 {
		c.fail(rpcInvalidParams, "query is required")
		return
	}
	hits := []searchHit{}
	for _, agent := range slices.Concat(c.opts.Directory, h.connectedAgents()) {
		if hit := agent.match(words); hit.Score > 0 {
			hits = append(hits, hit)
		}
	}
	slices.SortStableFunc(hits, func(a, b searchHit) int { return cmp.Compare(b.Score, a.Score) })
	hits = hits[:min(len(hits), cmp.Or(params.Limit, 10), 50)]
	c.reply(struct {
		Agents []searchHit `json:"agents"`
		Total  int         `json:"total"`
	}{hits, len(hits)})
}

func (a DirectoryAgent) match(words []string) searchHit {
	share := func(texts ...string) (score float64) {
		for _, word := range words {
			if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
				score++
			}
		}
		return score / float64(len(words))
	}
	hit := searchHit{DirectoryAgent: a, Score: share(a.Name, a.Description)}
	best := -1.0
	for _, skill := range a.Skills {
		if score := share(skill.ID, skill.Name, skill.Description); score > best {
			best, hit.BestSkill = score, &skill.ID
		}
	}
	hit.Score = max(hit.Score, best)
	return hit
}

func (h *Hub) connectedAgents() (agents []DirectoryAgent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, s := range h.agents {
		if !s.live() {
			continue
		}
		agent, ok := h.claimed[name]
		if !ok {
			agent = DirectoryAgent{Name: name, Description: "A connected agent", Skills: []Skill{{ID: "chat", Name: "Chat"}}}
		}
		agents = append(agents, agent)
	}
	slices.SortFunc(agents, func(a, b DirectoryAgent) int { return cmp.Compare(a.Name, b.Name) })
	return agents
}
