package demo_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// tour runs the demo in a rig's environment, and returns what it prints before it settles down to serve.
func tour(r *rig.Rig, arguments ...string) string {
	command := r.Command(append([]string{"demo"}, arguments...)...)
	output := rig.Must(command.StdoutPipe())(r.T)
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		r.T.Fatal(err)
	}
	r.T.Cleanup(func() {
		if command.Process.Signal(os.Interrupt) != nil {
			_ = command.Process.Kill()
		}
		_ = command.Wait()
	})
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan() && !strings.HasPrefix(lines.Text(), "Serving"); {
		printed.WriteString(lines.Text() + "\n")
	}
	return printed.String()
}

func TestTheDemoShowsEverythingAndTouchesNothing(t *testing.T) {
	// The rig stands for the user, whose hub, relay, gateway and home must be left alone.
	r := rig.New(t, stage.Options{})
	printed := tour(r)
	if strings.Count(printed, "< Scripted answer") != 5 || !strings.Contains(printed, "The agent is scripted") || !strings.Contains(printed, "grpcurl") {
		t.Fatalf("the demo printed:\n%s", printed)
	}
	lines := regexp.MustCompile(`curl (\S+) -d '(.*)'`).FindAllStringSubmatch(printed, -1)
	for i, want := range []string{"weather-bot", "completed", "message_id"} {
		response, err := http.Post(lines[i][1], "application/x-www-form-urlencoded", strings.NewReader(lines[i][2]))
		if err != nil {
			t.Fatal(err)
		}
		if answer := rig.Must(io.ReadAll(response.Body))(t); response.Body.Close() != nil || !strings.Contains(string(answer), want) {
			t.Errorf("%s: %s", lines[i][0], answer)
		}
	}
	if files, calls := rig.Must(os.ReadDir(r.Env["HOME"]))(t), r.Hub.Requests.Len()+r.Relay.Requests.Len()+r.Gateway.Requests.Len(); len(files)+calls > 0 {
		t.Errorf("it left %v and made %d calls", files, calls)
	}
}

func TestWithOpenClawItUsesOnlyTheUsersGatewayAndNeverBesideARealSideclaw(t *testing.T) {
	r := rig.Running(t, stage.Options{})
	if printed := tour(r, "--openclaw"); !strings.Contains(printed, "a real sideclaw is running") {
		t.Errorf("beside a real one:\n%s", printed)
	}
	r.Stop()
	if printed := tour(r, "--openclaw"); strings.Count(printed, "< re: ") != 5 || r.Hub.Registrations.Len() != 1 {
		t.Errorf("alone, after %d registrations on the user's hub:\n%s", r.Hub.Registrations.Len(), printed)
	}
}
