// Package skill holds the society-ai skill, whose scripts let the owner's agent
// call the API, and installs it without touching a copy that the user changed.
package skill

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	// Name is the skill's name, and that of its folder.
	Name = "society-ai"
	// recordFile lists the digests of what was installed, which tells an old version from an edited one.
	recordFile = ".installed"
	localFile  = "local.sh"
)

//go:embed files
var bundled embed.FS

// Options is what the scripts are told of this machine. Both may be empty.
type Options struct {
	// StateDir is where they look for the API's address; empty means ~/.sideclaw.
	StateDir string
	// CertFile is the certificate to trust when the API serves TLS.
	CertFile string
}

// State is how an installed skill compares with the bundled one.
type State int

// The states.
const (
	Missing State = iota
	Current
	// Outdated is incomplete, from another version, or for other Options.
	Outdated
	// Changed has a file that Install did not write.
	Changed
)

// Folder is where the skill lives in dir, a folder of skills. dir may also be that folder itself.
func Folder(dir string) string {
	if filepath.Base(dir) == Name {
		return dir
	}
	return filepath.Join(dir, Name)
}

// Check looks at the skill in dir, a folder of skills.
func Check(dir string, options Options) (State, error) {
	record, files := readRecord(dir), contents(options)
	var absent, old int
	for name, want := range files {
		have, err := os.ReadFile(filepath.Join(Folder(dir), name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			absent++
		case err != nil:
			return Missing, err
		case string(have) == want:
		case slices.Contains(record, text.Digest(name, string(have))):
			old++
		default:
			return Changed, nil
		}
	}
	switch {
	case absent == len(files):
		return Missing, nil
	case absent+old > 0:
		return Outdated, nil
	}
	return Current, nil
}

// Install writes the skill to [Folder](dir) unless it is Current or Changed, and returns the state that it found.
func Install(dir string, options Options) (State, error) {
	found, err := Check(dir, options)
	if err != nil || found == Current || found == Changed {
		return found, err
	}
	// Others may read it: in a pod, OpenClaw may be another user.
	if err := os.MkdirAll(Folder(dir), 0o755); err != nil {
		return found, err
	}
	record := readRecord(dir)
	for name, content := range contents(options) {
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if err := os.WriteFile(filepath.Join(Folder(dir), name), []byte(content), mode); err != nil {
			return found, err
		}
		record = append(record, text.Digest(name, content))
	}
	slices.Sort(record)
	return found, os.WriteFile(filepath.Join(Folder(dir), recordFile), []byte(strings.Join(slices.Compact(record), "\n")+"\n"), 0o644)
}

func readRecord(dir string) []string {
	data, _ := os.ReadFile(filepath.Join(Folder(dir), recordFile))
	return strings.Fields(string(data))
}

func contents(options Options) map[string]string {
	files := map[string]string{localFile: fmt.Sprintf("# shellcheck shell=bash disable=SC2034\n# Written by `sideclaw init`.\nstate_dir=%s\ncert_file=%s\n",
		Quote(options.StateDir), Quote(options.CertFile))}
	entries, _ := bundled.ReadDir("files")
	for _, entry := range entries {
		data, _ := bundled.ReadFile("files/" + entry.Name())
		// A checkout on Windows may have added carriage returns, which bash would not take.
		files[entry.Name()] = strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	return files
}

// Quote makes s one word for a POSIX shell.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
