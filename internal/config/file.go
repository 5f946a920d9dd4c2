package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/statedir"
)

// File is sideclaw's own file as it is written: ${VAR} is not expanded, and secret files are not read.
// Its keys are those of the table. It holds secrets in the clear, so do not log it.
type File map[string]any

// Get returns the value of a key in the object at path, or nil.
func (f File) Get(path []string, key string) any {
	for _, step := range path {
		f, _ = f[step].(map[string]any)
	}
	return f[key]
}

// Set gives a key in the object at path a value, and makes that object if need be.
func (f File) Set(value any, path []string, key string) {
	for _, step := range path {
		next, exists := f[step].(map[string]any)
		if !exists {
			next = map[string]any{}
			f[step] = next
		}
		f = next
	}
	f[key] = value
}

// Equal reports whether two files would be written the same.
func (f File) Equal(other File) bool {
	first, _ := json.Marshal(f)
	second, _ := json.Marshal(other)
	return bytes.Equal(first, second)
}

// Write replaces the file at path in one step, readable by its owner only, and makes its folder if need be.
// It writes plain JSON, so a file that had comments or other JSON5 is first copied to path + ".bak".
func (f File) Write(path string) error {
	data, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(bytes.TrimSpace(old)) > 0 && !json.Valid(old) {
		if err := statedir.WriteFile(path+".bak", old); err != nil {
			return err
		}
	}
	// A link, as dotfile managers make, stays a link.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return statedir.WriteFile(path, append(data, '\n'))
}
