// Package source reads the places that settings come from in the way that OpenClaw does: JSON5 with includes,
// .env files, ${VAR} and secret references. It knows no setting of sideclaw's.
package source

import (
	"cmp"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// Reader resolves values against one environment and one openclaw.json, and collects what is wrong with them.
type Reader struct {
	Problems Problems
	// OpenClaw is openclaw.json with its includes in place. It and the paths below are set by ReadOpenClaw.
	OpenClaw Node
	// OpenClawFile is where that file was looked for. OpenClawConfigDir holds OpenClaw's .env and its certificate.
	OpenClawFile, OpenClawStateDir, OpenClawConfigDir string

	getenv             func(string) string
	home, openclawHome string
	reported           map[string]bool
	dotEnv             map[string]Node
	// unreadDotEnv names the .env files that could not be read.
	unreadDotEnv string
	// expanded counts the bytes that variables have supplied.
	expanded int
}

// NewReader reads no file yet. getenv also gives the home folder; nil means os.Getenv.
func NewReader(getenv func(string) string) *Reader {
	if getenv == nil {
		getenv = os.Getenv
	}
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	return &Reader{getenv: getenv, home: home, reported: map[string]bool{}, dotEnv: map[string]Node{}}
}

// ReadOpenClaw finds and reads openclaw.json and the .env files that go with it.
func (r *Reader) ReadOpenClaw() {
	r.openclawHome = cmp.Or(r.Path(r.Env("OPENCLAW_HOME")), r.home)
	usualDir := r.OpenClawPath("~/.openclaw")
	dir := cmp.Or(r.OpenClawPath(r.getenv("OPENCLAW_STATE_DIR")), usualDir)
	path := r.OpenClawPath(r.getenv("OPENCLAW_CONFIG_PATH"))
	configDir := dir
	if path != "" && !r.Env("OPENCLAW_STATE_DIR").IsSet() {
		configDir = filepath.Dir(path)
	}
	if path == "" && dir != "" {
		path = filepath.Join(dir, "openclaw.json")
	}
	r.OpenClawFile, r.OpenClawStateDir, r.OpenClawConfigDir = path, dir, configDir

	if workDir := r.getenv("PWD"); workDir != dir && workDir != configDir {
		r.readDotEnv(workDir, ".env", false)
	}
	r.readDotEnv(configDir, ".env", true)
	if configDir != dir {
		r.readDotEnv(dir, ".env", true)
	}
	if dir == usualDir {
		r.readDotEnv(r.OpenClawPath("~/.config/openclaw"), "gateway.env", true)
	}

	in := includer{roots: []string{filepath.Dir(path)}}
	for _, root := range filepath.SplitList(r.Peek(r.Variable("OPENCLAW_INCLUDE_ROOTS"))) {
		in.roots = append(in.roots, r.OpenClawPath(root))
	}
	r.OpenClaw = in.resolve(Read(path), []string{path})
}

// Text returns n's value as trimmed text with its variables filled in.
func (r *Reader) Text(n Node) (string, error) {
	if n.Broken != nil {
		return "", n.Broken
	}
	text, err := n.Scalar()
	if err == nil && !n.Literal {
		text, err = r.expand(text)
	}
	return trim(text), err
}

// Peek reads a value that is only a hint, and so cannot be a problem.
func (r *Reader) Peek(n Node) string {
	text, _ := r.Text(n)
	return text
}

// Path reads a path that may be unset. One in a file is relative to that file.
func (r *Reader) Path(n Node) string {
	if !n.IsSet() {
		return ""
	}
	path, err := r.resolvePath(n)
	if err != nil {
		r.Wrong(n, "%v", err)
	}
	return path
}

func (r *Reader) resolvePath(n Node) (string, error) {
	path, err := r.Text(n)
	if err != nil {
		return "", err
	}
	return absolute(path, r.home, filepath.Dir(n.File))
}

// OpenClawPath makes a path absolute as OpenClaw would, or returns "".
func (r *Reader) OpenClawPath(path string) string {
	if trim(path) == "" {
		return ""
	}
	path, _ = absolute(trim(path), r.openclawHome, "")
	return path
}

// absolute expands a leading tilde, and takes a relative path from dir.
func absolute(path, home, dir string) (string, error) {
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		if home == "" {
			return "", errors.New("needs a home folder, and HOME is not set; give a full path")
		}
		return filepath.Abs(filepath.Join(home, path[1:]))
	}
	if !filepath.IsAbs(path) && path != os.DevNull {
		return filepath.Abs(filepath.Join(dir, path))
	}
	return filepath.Clean(path), nil
}

// Plain returns n in the types of encoding/json. With expand, those variables that are set are filled in.
func (r *Reader) Plain(n Node, expand bool) any {
	if n.Broken != nil {
		r.Add(*n.Broken)
	}
	switch value := n.Value.(type) {
	case object:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = r.Plain(field, expand)
		}
		return fields
	case []Node:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.Plain(item, expand)
		}
		return items
	case string:
		if !expand {
			break
		}
		if text, err := r.expand(value); err == nil {
			return text
		}
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return nil // JSON5 has them, and JSON does not
		}
	}
	return n.Value
}
