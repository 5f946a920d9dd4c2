package setup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/skill"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	patchLimit     = 3 * time.Minute
	maxOutputBytes = 4 << 10
)

// masked is the edit as it may be shown.
func (e Edit) masked() Edit {
	if _, isSecret := e.Value.(bearer); isSecret {
		e.Value = bearer("(the token in the state folder's " + skill.TokenFile + ")")
	}
	return e
}

// String shows the edit on one line, with no secret.
func (e Edit) String() string {
	if e.Value == nil {
		return "remove " + e.Key
	}
	value, _ := json.Marshal(e.masked().Value)
	return e.Key + " = " + string(value)
}

// patchOf is edits in the form that `openclaw config patch` takes.
func patchOf(edits []Edit, mask bool) []byte {
	type object = map[string]any
	root := object{}
	for _, edit := range edits {
		if mask {
			edit = edit.masked()
		}
		at, keys := root, strings.Split(edit.Key, ".")
		for _, key := range keys[:len(keys)-1] {
			if at[key] == nil {
				at[key] = object{}
			}
			at = at[key].(object)
		}
		at[keys[len(keys)-1]] = edit.Value
	}
	data, _ := json.MarshalIndent(root, "", "  ")
	return data
}

// applyPatch makes all edits in one write, which OpenClaw validates first. So the guest never
// exists unrestricted, and a refusal changes nothing. OpenClaw itself binds the owner's
// channels to the owner's agent when a second agent appears.
func applyPatch(ctx context.Context, program string, edits []Edit, token string) error {
	ctx, cancel := context.WithTimeout(ctx, patchLimit)
	defer cancel()
	command := exec.CommandContext(ctx, program, "config", "patch", "--stdin")
	command.Stdin, command.WaitDelay = bytes.NewReader(patchOf(edits, false)), time.Second
	output, err := command.CombinedOutput()
	if err == nil {
		return nil
	}
	var said strings.Builder
	for line := range strings.Lines(text.Shorten(secret.Scrub(string(output), token), maxOutputBytes)) {
		said.WriteString("\n  " + text.Line(line))
	}
	return fmt.Errorf("`openclaw config patch` failed: %w%s", err, said.String())
}
