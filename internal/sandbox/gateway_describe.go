package sandbox

// describeSessionModel serves sessions.describe.
func (g *Gateway) describeSessionModel(r *gatewayRequest) *gatewayError {
	key, agent, failure := g.decodeSession(r, new(sessionParams), "key")
	if failure != nil {
		return failure
	}
	var answer struct {
		Session *describedModel `json:"session"`
	}
	if g.sessions[key] != nil {
		answer.Session = new(g.describeModel(agent.ID, key))
	}
	r.respond(answer, nil)
	return nil
}
