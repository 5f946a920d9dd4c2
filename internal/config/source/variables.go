package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// maxExpandedBytes bounds what all ${VAR} of one load may add up to.
const maxExpandedBytes = 2 << 20

var (
	variableUse = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\$?\$\{[A-Z_][A-Z0-9_]*\}`)
	})
	dotEnvLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)(?:[ \t]*=|:[ \t])[ \t]*` +
			`(?:('(?:\\'|[^'])*'|"(?:\\"|[^"])*"|` + "`[^`]*`" + `)[ \t]*(?:#.*)?$|([^#\n]*))`)
	})
)

// parseDotEnv reads a .env file as OpenClaw does: a line that is no assignment
// is skipped, and a dollar sign is just a character. The Go libraries do neither.
func parseDotEnv(text string) map[string]string {
	values := map[string]string{}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for _, match := range dotEnvLine().FindAllStringSubmatch(text, -1) {
		value := strings.TrimSpace(match[3])
		if quoted := match[2]; quoted != "" {
			value = quoted[1 : len(quoted)-1]
			if quoted[0] == '"' {
				value = strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(value)
			}
		}
		values[match[1]] = value
	}
	return values
}

// readDotEnv adds the variables of a file that no earlier file has set.
func (r *Reader) readDotEnv(dir, name string, trusted bool) {
	if dir == "" {
		return
	}
	path := filepath.Join(dir, name)
	text, err := ReadText(path)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			r.unreadDotEnv += fmt.Sprintf(" (%s %v)", path, err)
		}
		return
	}
	for key, value := range parseDotEnv(text) {
		if !r.dotEnv[key].IsSet() && (trusted || !strings.HasPrefix(key, "OPENCLAW_")) {
			r.dotEnv[key] = Node{File: path, Key: key, Value: value, Literal: true}
		}
	}
}

// Env returns a variable of the process.
func (r *Reader) Env(name string) Node {
	return Node{Key: name, Value: r.getenv(name), Literal: true}
}

// Variable looks name up in all the places where OpenClaw would.
func (r *Reader) Variable(name string) Node {
	return First(r.Env(name), r.dotEnv[name], r.OpenClaw.Get("env", "vars", name), r.OpenClaw.Get("env", name))
}

// Escape returns text as a file has to hold it, so that nothing in it is taken for a ${VAR}.
func Escape(text string) string { return variableUse().ReplaceAllString(text, "$$$0") }

// lookup returns the value of a variable that a file refers to.
func (r *Reader) lookup(name string) (string, error) {
	n := r.Variable(name)
	value, _ := n.Value.(string)
	switch {
	case n.Broken != nil:
		return "", fmt.Errorf("needs the variable %s, which is not set (%w)", name, n.Broken)
	case value == "":
		return "", fmt.Errorf("needs the variable %s, which is not set%s", name, r.unreadDotEnv)
	}
	if r.expanded += len(value); r.expanded > maxExpandedBytes {
		return "", fmt.Errorf("variables add up to more than %d MiB", maxExpandedBytes>>20)
	}
	return value, nil
}

// expand replaces each ${VAR} by its value, and each $${VAR} by ${VAR}.
func (r *Reader) expand(text string) (expanded string, err error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	expanded = variableUse().ReplaceAllStringFunc(text, func(use string) (value string) {
		if use[1] == '$' {
			return use[1:]
		}
		if err == nil {
			value, err = r.lookup(use[2 : len(use)-1])
		}
		return value
	})
	return expanded, err
}
