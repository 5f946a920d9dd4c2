// Package statedir reads and writes the small files that lie beside the journal in the state folder.
package statedir

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/atomicwriter"
)

const (
	// URLFile holds the API's URL while sideclaw runs.
	URLFile = "api-url"
	// TokenFile holds the token that the skill's scripts send, if the API needs one.
	TokenFile = "agent-token"
)

// WriteFile replaces the file at path with one that only its owner can read, and makes its folder if need be.
// The data is synced before it gets the name, so neither a reader nor a crash finds half of it.
// A path that is not a regular file, such as a symbolic link, is refused.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, data, 0o600)
}

// WriteLine saves one line as the file name in dir, in the way of [WriteFile].
func WriteLine(dir, name, line string) error {
	return WriteFile(filepath.Join(dir, name), []byte(line+"\n"))
}

// URL returns the API's URL. After a crash it may be stale, so only a call shows that something is there.
func URL(dir string) (string, error) {
	data, err := os.ReadFile(filepath.Join(dir, URLFile))
	return strings.TrimSpace(string(data)), err
}

// Token returns the token that the skill's scripts send, or "" if there is none.
func Token(dir string) string {
	data, _ := os.ReadFile(filepath.Join(dir, TokenFile))
	return strings.TrimSpace(string(data))
}
