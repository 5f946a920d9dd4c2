//go:build unix

package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// screen is a run on a pseudo-terminal.
type screen struct {
	*cliRun
	keys *os.File
	seen []byte
}

func onTerminal(r *rig.Rig, run *cliRun) *screen {
	run.Stdout, run.Stderr = nil, nil
	s := &screen{cliRun: run, keys: rig.Must(pty.StartWithSize(run.Cmd, &pty.Winsize{Cols: 100, Rows: 30}))(r.T)}
	context.AfterFunc(r.Ctx, func() { _ = run.Process.Kill() })
	r.T.Cleanup(func() { _ = s.keys.Close() })
	return s
}

func (s *screen) waitFor(text string) *screen {
	s.t.Helper()
	for piece := make([]byte, 4096); !strings.Contains(string(s.seen), text); {
		n, err := s.keys.Read(piece)
		if s.seen = append(s.seen, piece[:n]...); err != nil {
			s.t.Fatalf("%q never showed %q:\n%q", s.Args[1:], text, s.seen)
		}
	}
	return s
}

func (s *screen) press(keys string) *screen {
	_, _ = s.keys.WriteString(keys)
	return s
}

// end returns all that was shown.
func (s *screen) end(code exitCode) string {
	s.t.Helper()
	rest, _ := io.ReadAll(s.keys)
	s.expect(code)
	return string(s.seen) + string(rest)
}

const ctrlC, ctrlD = "\x03", "\x04"

func TestCtrlCSaysHowToGetTheResult(t *testing.T) {
	release := make(chan struct{})
	r := rig.Running(t, scriptedHub(release))
	onTerminal(r, prepareCLI(r, "delegate", "bot", "hold")).waitFor("Type the text").press(ctrlC).end(exitInterrupted)

	waiting := onTerminal(r, prepareCLI(r, "delegate", "bot", "hold", "--url", r.URL)).waitFor("Type the text").press("typed\n" + ctrlD)
	shown := waiting.waitFor("s  Waiting for bot (task 1)").press(ctrlC).end(exitInterrupted)
	_, suggested, _ := strings.Cut(shown, "Get its result with: sideclaw ")
	close(release)
	if got := prepareCLI(r, strings.Fields(suggested)...).env("SIDECLAW_STATE_DIR=" + t.TempDir()).expect(0); got != "typed\n" || r.Hub.Delegations.Len() != 1 {
		t.Errorf("%q gave %q, after %d delegations", suggested, got, r.Hub.Delegations.Len())
	}
}

func TestColourOnlyWhereWanted(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	for variable, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		if shown := onTerminal(r, prepareCLI(r, "status").env(variable)).end(0); strings.Contains(shown, "\x1b") != want {
			t.Errorf("with %s: %q", variable, shown)
		}
	}
}

func TestWatchOnATerminal(t *testing.T) {
	release := make(chan struct{})
	r := rig.Running(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: func(ctx context.Context, run *sandbox.Run) (string, error) {
		run.Stream("A draft " + hostileText)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return "The final answer.", nil
	}}})
	all := onTerminal(r, prepareCLI(r, "tasks", "watch").env("NO_COLOR=1")).waitFor("Watching")
	r.Send(sandbox.Task{Text: "question " + hostileText, Owner: true})
	all.waitFor("working")
	one := onTerminal(r, prepareCLI(r, "tasks", "watch", "1").env("NO_COLOR=1")).waitFor("A draft")
	piped := prepareCLI(r, "tasks", "watch", "1").start()
	close(release)

	shown := one.waitFor("\nThe final answer.\r\n").end(0) + all.waitFor("completed").press(ctrlC).end(exitInterrupted)
	if strings.ContainsAny(shown, strings.TrimSuffix(hostileRunes, "\r")) {
		t.Errorf("remote text steered the terminal: %q", shown)
	}
	if got := piped.expect(0); got != "The final answer.\n" {
		t.Errorf("the pipe got %q", got)
	}
}
