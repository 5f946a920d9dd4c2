package config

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
func (l *loader) readDotEnv(dir, name string, trusted bool) {
	if dir == "" {
		return
	}
	path := filepath.Join(dir, name)
	text, err := readText(path)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			l.unreadDotEnv += fmt.Sprintf(" (%s %v)", path, err)
		}
		return
	}
	for key, value := range parseDotEnv(text) {
		if !l.dotEnv[key].isSet() && (trusted || !strings.HasPrefix(key, "OPENCLAW_")) {
			l.dotEnv[key] = node{file: path, key: key, value: value, literal: true}
		}
	}
}

// env returns a variable of the process that is a setting.
func (l *loader) env(name string) node {
	if l.drafted[name] {
		return node{key: name}
	}
	return l.processVariable(name)
}

func (l *loader) processVariable(name string) node {
	return node{key: name, value: l.getenv(name), literal: true}
}

// variable looks name up in all the places where OpenClaw would.
func (l *loader) variable(name string) node {
	return first(l.processVariable(name), l.dotEnv[name], l.openclaw.get("env", "vars", name), l.openclaw.get("env", name))
}

// lookup returns the value of a variable that a file refers to.
func (l *loader) lookup(name string) (string, error) {
	n := l.variable(name)
	value, _ := n.value.(string)
	switch {
	case n.broken != nil:
		return "", fmt.Errorf("needs the variable %s, which is not set (%w)", name, n.broken)
	case value == "":
		return "", fmt.Errorf("needs the variable %s, which is not set%s", name, l.unreadDotEnv)
	}
	if l.expanded += len(value); l.expanded > maxExpandedBytes {
		return "", fmt.Errorf("variables add up to more than %d MiB", maxExpandedBytes>>20)
	}
	return value, nil
}

// expand replaces each ${VAR} by its value, and each $${VAR} by ${VAR}.
func (l *loader) expand(text string) (expanded string, err error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	expanded = variableUse().ReplaceAllStringFunc(text, func(use string) (value string) {
		if use[1] == '$' {
			return use[1:]
		}
		if err == nil {
			value, err = l.lookup(use[2 : len(use)-1])
		}
		return value
	})
	return expanded, err
}
