package setup

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	patchLimit     = 3 * time.Minute
	maxOutputBytes = 4 << 10
)

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// masked is the edit as it may be shown.
func (e Edit) masked() Edit {
	if _, isSecret := e.Value.(bearer); isSecret {
		e.Value = bearer("(the token in the state folder's " + statedir.TokenFile + ")")
	}
	return e
}

// String shows the edit on one line, with no secret.
func (e Edit) String() string {
	if e.Value == nil {
		return "remove " + e.key()
	}
	value, _ := json.Marshal(e.masked().Value)
	return e.key() + " = " + string(value)
}

// key writes the path as `openclaw config get` takes it.
func (e Edit) key() string {
	var key strings.Builder
	for _, part := range e.Path {
		if plainKey.MatchString(part) {
			key.WriteString("." + part)
		} else {
			fmt.Fprintf(&key, "[%q]", part)
		}
	}
	return strings.TrimPrefix(key.String(), ".")
}

// patchNode is an object of a patch. A member is another patchNode, or the value of an edit.
type patchNode map[string]any

// patchOf is edits in the form that `openclaw config patch` takes.
func patchOf(edits []Edit, mask bool) []byte {
	root := patchNode{}
	for _, edit := range edits {
		if mask {
			edit = edit.masked()
		}
		at, last := root, len(edit.Path)-1
		for _, key := range edit.Path[:last] {
			next, exists := at[key].(patchNode)
			if !exists {
				next = patchNode{}
				at[key] = next
			}
			at = next
		}
		at[edit.Path[last]] = edit.Value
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
