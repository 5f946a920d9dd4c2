// Package guestpolicy judges, from OpenClaw's settings, whether the guest agent is
// safe for strangers and able to answer them. It does no I/O, so the daemon, init and
// doctor reach the same verdict. Its rules are those of OpenClaw 2026.9.6.
package guestpolicy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/text"
)

// The codes of the problems.
const (
	// Unsafe keeps strangers from being served.
	Unsafe = "guest_unsafe"
	// ToolsMissing makes the guest's runs fail, or do less than they should.
	ToolsMissing = "guest_tools_missing"
)

const runInit = "Run `sideclaw init`."

// Guest is the guest agent on one OpenClaw.
type Guest struct {
	// Settings are what sideclaw's owner asked for.
	Settings config.Guest
	// Owner is the id of the owner's agent.
	Owner  string
	Config Config
	// Gateway is nil when only the settings are known.
	Gateway *Gateway
}

// Problem is something wrong with the guest.
type Problem struct {
	fault.Problem
	// NeedsModel says that a guest.model is the fix.
	NeedsModel bool
	// Edits fix the problem, or a part of it, and change no other agent.
	Edits []Edit
}

// Error implements error.
func (p *Problem) Error() string { return p.Message }

// Unwrap gives the reason that a refused task gets.
func (p *Problem) Unwrap() error { return fault.New(fault.GuestUnsafe, "%s", p.Message) }

// Edit is one change to openclaw.json.
type Edit struct {
	// Path lists the keys from the top. A key may hold dots, as a model's name does.
	Path []string
	// Value is merged into what is there; nil removes it.
	Value any
}

// Problems lists what makes the guest unsafe, and then what tools it lacks.
func (g *Guest) Problems() []*Problem {
	all := []*Problem{g.checkAgent(), g.checkNamedTools()}
	models := g.models()
	for _, m := range models {
		all = append(all, g.checkRuntime(m))
	}
	all = append(all, g.checkModelSwitch(), g.checkCodeMode(models), g.checkMissingTools())
	return slices.DeleteFunc(all, func(p *Problem) bool { return p == nil })
}

// First returns the first problem with a code, or nil.
func First(problems []*Problem, code string) *Problem {
	for _, problem := range problems {
		if problem.Code == code {
			return problem
		}
	}
	return nil
}

// FirstOfEach keeps one problem of each code. Those after it often have the same cause and the same remedy.
func FirstOfEach(problems []*Problem) []*Problem {
	return filter(problems, func(p *Problem) bool { return p == First(problems, p.Code) })
}

// Edits returns the next changes that init should make. One change can call for
// another, so init applies them to a copy of the settings and asks again.
func (g *Guest) Edits() []Edit {
	edits := g.chooseModel()
	if len(edits) > 0 {
		return edits
	}
	edits = slices.Concat(g.pinModels(), g.turnOffCodeMode(), g.turnOffRecall())
	for _, problem := range g.Problems() {
		edits = append(edits, problem.Edits...)
	}
	return edits
}

// Unsafe returns the problem of a guest that is not safe, for the given reason.
func (g *Guest) Unsafe(remedy, format string, args ...any) *Problem {
	reason := fmt.Sprintf(format, args...)
	message := fmt.Sprintf("strangers are refused, because the agent %q is not safe for them: %s", g.Settings.Agent, reason)
	return newProblem(Unsafe, message, remedy)
}

func newProblem(code, message, remedy string) *Problem {
	return &Problem{Problem: fault.Problem{Code: code, Message: text.Printable(message), Remedy: text.Printable(remedy)}}
}

func (p *Problem) fixedBy(edits ...Edit) *Problem {
	p.Edits = edits
	return p
}

func (g *Guest) agent() Agent { return g.Config.Agents.Entries[g.Settings.Agent] }

func (g *Guest) defaults() *Defaults { return &g.Config.Agents.Defaults }

// set is an edit of the guest's own entry.
func (g *Guest) set(value any, path ...string) Edit {
	return Edit{append([]string{"agents", "entries", g.Settings.Agent}, path...), value}
}

// key names a setting of the guest's own entry.
func (g *Guest) key(rest string) string { return "agents.entries." + g.Settings.Agent + "." + rest }

// inherit returns the guest's own list, or else the shared one. An empty list counts as given.
func inherit(own, shared []string) []string {
	if own != nil {
		return own
	}
	return shared
}

func (g *Guest) isSandboxed() bool {
	// No stranger's session is the main one, so "non-main" covers them all.
	return cmp.Or(g.agent().Sandbox.Mode, g.defaults().Sandbox.Mode, "off") != "off"
}
