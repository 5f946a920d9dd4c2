package openclaw_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/test/fake"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// model is what the contract's gateway runs. history is the text of the conversation so far.
type model func(ctx context.Context, message, history string, say func(string)) error

// subject is a gateway under test, with a restricted guest.
type subject struct {
	url, token string
	setModel   func(model)
}

func TestContractOnTheSandbox(t *testing.T) {
	gateway := rig.Must(sandbox.StartGateway(sandbox.GatewayOptions{}))(t)
	defer gateway.Close()
	runContract(t, subject{gateway.URL(), gateway.Token(), func(m model) {
		gateway.Configure(func(o *sandbox.GatewayOptions) {
			o.Script = func(ctx context.Context, run *sandbox.Run) (reply string, err error) {
				history := ""
				for _, turn := range run.Earlier {
					history += turn.Message
				}
				err = m(ctx, run.Message, history, func(text string) { reply += text; run.Stream(text) })
				return reply, err
			}
		})
	}})
}

func (s subject) options(t *testing.T, stateDir string) openclaw.Options {
	return openclaw.Options{
		Settings: config.Gateway{URL: s.url, Token: secret.Literal(s.token)}, Guest: config.Guest{Agent: "guest"},
		Device: rig.Must(openclaw.LoadDevice(stateDir))(t), Log: slog.New(slog.DiscardHandler), States: new(fake.Inbox),
	}
}

func (s subject) connect(t *testing.T, stateDir string) *openclaw.Gateway {
	gateway, stopped := openclaw.New(s.options(t, stateDir)), make(chan struct{})
	go func() {
		gateway.Supervise(t.Context())
		close(stopped)
	}()
	t.Cleanup(func() { <-stopped })
	rig.Must(gateway.Await(t.Context()))(t)
	return gateway
}

func newTurn(conversation, message string) task.Turn {
	return task.Turn{
		RunID: task.RunIDPrefix + strings.ToLower(rand.Text()), Conversation: "arp:channel:" + conversation, Trust: task.Guest,
		Prompt: func(*task.Recap) (string, []task.Image) { return message, nil }, OnText: func(string) {},
	}
}

// runContract is what sideclaw relies on a gateway to do.
func runContract(t *testing.T, s subject) {
	stateDir := t.TempDir()
	gateway := s.connect(t, stateDir)
	long := strings.Repeat("größe 🦀 ", 5000) + "end"
	var calls, held, aborted sandbox.Log[string]
	s.setModel(func(ctx context.Context, message, history string, say func(string)) error {
		calls.Add(message)
		switch {
		case strings.Contains(message, "FAIL"):
			return errors.New("refused")
		case strings.Contains(message, "HOLD"):
			say("half an answer")
			held.Add(message)
			<-ctx.Done()
			aborted.Add(message)
			return ctx.Err()
		case strings.Contains(message, "LONG"):
			say(long)
		case strings.Contains(message, "SILENT"):
			say("NO_REPLY")
		case strings.Contains(message, "EMPTY"):
		case strings.Contains(message, "MARKUP"):
			say("<think>private</think>[[reply_to_current]] Hello\nMEDIA:/private.png")
		case strings.Contains(message, "are unavailable"):
			say("unseen")
		case strings.Contains(history, "LONG"):
			say("remembered")
		default:
			say("hello")
		}
		return nil
	})

	t.Run("outcomes, at first hand and rejoined", func(t *testing.T) {
		for _, c := range []struct{ conversation, message, want string }{
			{"a", "LONG", long}, {"a", "again", "remembered"}, {"b", "again $weather", "hello"},
			{"c", "SILENT", ""}, {"d", "EMPTY", ""}, {"e", "MARKUP", "Hello\n\n" + notSent + "private.png]"}, {"f", "FAIL", string(fault.AgentFailed)},
		} {
			turn := newTurn(c.conversation, c.message)
			for _, turn.MayHaveStarted = range []bool{false, true} {
				before := calls.Len()
				answer, err := gateway.Run(t.Context(), turn)
				if err != nil {
					answer = string(fault.ReasonOf(err))
				}
				if answer != c.want || turn.MayHaveStarted == (calls.Len() > before) {
					t.Errorf("%s, rejoined %v: %.80q (%v) after %d model calls", c.message, turn.MayHaveStarted, answer, err, calls.Len()-before)
				}
			}
		}
	})

	t.Run("a turn that never arrived starts when it is rejoined", func(t *testing.T) {
		turn := newTurn("a", "again")
		turn.MayHaveStarted = true
		if answer, err := gateway.Run(t.Context(), turn); answer != "remembered" {
			t.Errorf("got %q, %v", answer, err)
		}
	})

	t.Run("a turn whose images are refused runs without them, and says so", func(t *testing.T) {
		turn := newTurn("h", "")
		turn.Prompt = func(*task.Recap) (string, []task.Image) {
			return "look", []task.Image{{MIMEType: "text/plain", Data: []byte("no image")}}
		}
		if answer, err := gateway.Run(t.Context(), turn); answer != "unseen" {
			t.Errorf("got %q, %v", answer, err)
		}
	})

	t.Run("the same device aborts from a new socket, and the half answer is no answer", func(t *testing.T) {
		turn, failure := newTurn("g", "HOLD"), make(chan error)
		go func() {
			_, err := gateway.Run(t.Context(), turn)
			failure <- err
		}()
		rig.Must(held.Nth(t.Context(), 1))(t)
		rig.Must(0, s.connect(t, stateDir).Abort(t.Context(), turn))(t)
		rig.Must(aborted.Nth(t.Context(), 1))(t)
		first := <-failure
		turn.MayHaveStarted = true
		if answer, err := gateway.Run(t.Context(), turn); first == nil || err == nil {
			t.Errorf("first %v, then %q and %v", first, answer, err)
		}
	})

	t.Run("the owner's agent and a missing one are no guests", func(t *testing.T) {
		for agent, safe := range map[string]bool{"guest": true, "main": false, "nobody": false} {
			options := s.options(t, stateDir)
			options.Guest.Agent = agent
			probe := openclaw.New(options)
			var verdict error
			if err := probe.Probe(t.Context(), func() { verdict = probe.CheckGuest(t.Context()) }); err != nil || (verdict == nil) != safe {
				t.Errorf("%s: %v, %v", agent, err, verdict)
			}
		}
	})

	t.Run("a wrong token is named", func(t *testing.T) {
		s.token = "wrong"
		err := openclaw.New(s.options(t, stateDir)).Probe(t.Context(), func() {})
		if refusal, _ := errors.AsType[*link.Refusal](err); refusal == nil || refusal.Code != "gateway_bad_token" {
			t.Errorf("got %v", err)
		}
	})
}
