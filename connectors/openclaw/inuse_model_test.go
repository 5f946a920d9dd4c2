package openclaw_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// poison makes the provider reject every request that holds it.
const poison = "POISON"

// step is the model's reply to one request.
type step struct {
	say string
	// tool is read, write (which fails), exec, spawn (with task), yield or draw.
	tool, task string
	// finish is length or content_filter, and status an HTTP error.
	finish string
	status int
	// repeat keeps the step for all later requests too, since the gateway asks again after silence.
	repeat bool
	// until holds the reply open after its words, until it is closed.
	until chan struct{}
}

// plan is the steps for the requests whose conversation holds its name.
type plan struct {
	name  string
	steps []step
	// requests holds the conversation as the model saw it each time, and hangUps the steps that the gateway broke off.
	requests sandbox.Log[string]
	hangUps  sandbox.Log[bool]
}

// planner is a model for either gateway that follows the newest plan named in a conversation.
type planner struct {
	mu    sync.Mutex
	plans map[string]*plan
	// outage, if set, is the status of every request.
	outage int
	// rejected is the word that the provider will not have.
	rejected string
}

func newPlanner() *planner { return &planner{plans: map[string]*plan{}, rejected: poison} }

func (m *planner) reject(word string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rejected = word
}

var planName = regexp.MustCompile(`PLAN[A-Z2-7]{8}`)

func (m *planner) plan(steps ...step) *plan {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &plan{name: "PLAN" + rand.Text()[:8], steps: steps}
	m.plans[p.name] = p
	return p
}

func (m *planner) drop(p *plan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.plans, p.name)
}

func (m *planner) setOutage(status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.outage = status
}

// next is the step for a conversation whose messages and answers are given.
func (m *planner) next(conversation string) (step, *plan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.outage != 0:
		return step{status: m.outage}, nil
	case strings.Contains(conversation, m.rejected):
		return step{status: http.StatusBadRequest}, nil
	}
	for _, name := range slices.Backward(planName.FindAllString(conversation, -1)) {
		if p := m.plans[name]; p != nil && len(p.steps) > 0 {
			next := p.steps[0]
			if !next.repeat {
				p.steps = p.steps[1:]
			}
			p.requests.Add(conversation)
			return next, p
		}
	}
	return step{say: "No plan."}, nil
}

// speak says a step's words, and waits as it asks.
func (s step) speak(ctx context.Context, p *plan, say func(string)) {
	if s.say != "" {
		say(s.say)
	}
	if s.until != nil {
		select {
		case <-s.until:
		case <-ctx.Done():
			p.hangUps.Add(true)
		}
	}
}

// onSandbox is the planner as the sandbox's script, which makes a whole run.
func (m *planner) onSandbox(asksForApproval func() bool) sandbox.Script {
	return func(ctx context.Context, run *sandbox.Run) (string, error) {
		var conversation strings.Builder
		for _, turn := range append(run.Earlier, sandbox.Turn{Message: run.Message}) {
			conversation.WriteString(turn.Message + "\n" + turn.Reply + "\n")
		}
		for ctx.Err() == nil {
			s, p := m.next(conversation.String())
			if s.tool != "" && s.until == nil {
				s.speak(ctx, p, run.Buffer)
			} else {
				s.speak(ctx, p, run.Stream)
			}
			switch {
			case s.status != 0:
				return "", sandbox.ProviderError(s.status)
			case s.finish == "length":
				return s.say, sandbox.ErrCutOff
			case s.finish == "content_filter":
				return s.say, sandbox.ErrFiltered
			case s.tool == "":
				return s.say, nil
			case s.tool == "yield":
				return "", sandbox.ErrYield
			case s.tool == "spawn":
				run.Spawn(s.task)
			case s.tool == "draw":
				run.GenerateImage("image-1.png")
			case s.tool == "exec" && asksForApproval():
				run.UseTool("exec", "Exec approval registration failed: missing scope: operator.approvals", true)
			default:
				run.UseTool(s.tool, "a result", s.tool == "write")
			}
		}
		return "", ctx.Err()
	}
}
