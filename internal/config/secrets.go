package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/sideclaw/sideclaw/internal/secret"
)

const minAPISecretBytes = 32

// secretSource is one place that may hold a secret.
type secretSource struct {
	value, file node
	// refs admits OpenClaw's SecretRef objects.
	refs bool
}

func (s secretSource) isSet() bool { return s.value.isSet() || s.file.isSet() }

func (l *loader) envSecret(name string) secretSource {
	return secretSource{value: l.env(name), file: l.env(name + "_FILE")}
}

func ownSecret(section node, key string) secretSource {
	return secretSource{value: section.get(key), file: section.get(key + "File")}
}

func openclawSecret(value node) secretSource { return secretSource{value: value, refs: true} }

// secret takes the first source that is set, and returns the node that gave it.
// A secret that fails check, now or after its file is replaced, is an error.
func (l *loader) secret(check func(string) (string, error), sources ...secretSource) (secret.Secret, node) {
	for _, source := range sources {
		if !source.isSet() {
			continue
		}
		n := first(source.value, source.file)
		fetch, err := l.fetcher(source)
		read := func() (string, error) {
			value, err := fetch()
			switch value = trim(value); {
			case err != nil:
				return "", err
			case value == "":
				return "", errors.New("is empty")
			case strings.ContainsRune(value, unicode.ReplacementChar):
				return "", errors.New("is not UTF-8 text")
			}
			return check(value)
		}
		if err == nil {
			_, err = read()
		}
		if err != nil {
			l.wrong(n, "%v", err)
			return secret.Secret{}, n
		}
		where := n.where()
		return secret.From(func() (string, error) {
			value, err := read()
			if err != nil {
				return "", Problem{where, err.Error()}
			}
			return value, nil
		}), n
	}
	return secret.Secret{}, node{}
}

// fetcher returns a function that gets the source's current value. It must
// not hold on to the loader, which has every file's contents.
func (l *loader) fetcher(source secretSource) (func() (string, error), error) {
	text, _ := source.value.value.(string)
	name, isShorthand := strings.CutPrefix(trim(text), "$")
	_, isObject := source.value.value.(object)
	switch {
	case source.value.isSet() && source.file.isSet():
		return nil, fmt.Errorf("is set together with %s; keep one", source.file.key)
	case source.file.isSet():
		path, err := l.resolvePath(source.file)
		return func() (string, error) { return readSecretFile(path) }, err
	case source.refs && isObject:
		return l.refFetcher(source.value)
	case !source.value.literal && isShorthand && isVariableName(name):
		if l.variable(name).value == nil {
			// It may be a password that only looks like a name.
			return nil, errors.New("needs a variable that is not set: a secret of the form $NAME names a variable" + l.unreadDotEnv)
		}
		return fixed(l.lookup(name))
	}
	return fixed(l.resolve(source.value))
}

func fixed(value string, err error) (func() (string, error), error) {
	return func() (string, error) { return value, nil }, err
}

func isVariableName(name string) bool {
	return name == strings.ToUpper(name) && isName(strings.ToLower(name), "_", 128) && unicode.IsLetter(rune(name[0]))
}

// refFetcher follows a SecretRef: {source, provider, id}.
func (l *loader) refFetcher(ref node) (func() (string, error), error) {
	id := l.peek(ref.get("id"))
	switch source := l.peek(ref.get("source")); {
	case source == "exec", source == "store":
		return nil, fmt.Errorf("sideclaw cannot read OpenClaw's %q secrets; give this one in sideclaw's environment or own file", source)
	case source == "env" && isVariableName(id):
		return fixed(l.lookup(id))
	case source != "file" || id == "":
		return nil, errors.New(`must be text, or {source: "env" or "file", provider, id}`)
	}
	alias := l.peek(first(ref.get("provider"), l.openclaw.get("secrets", "defaults", "file"), node{value: "default"}))
	provider := l.openclaw.get("secrets", "providers", alias)
	if !provider.get("path").isSet() {
		return nil, errors.New("names a provider that has no path under secrets.providers")
	}
	path, err := l.resolve(provider.get("path"))
	if err == nil {
		path, err = absolute(path, l.openclawHome, "")
	}
	if err != nil {
		return nil, fmt.Errorf("%s.path: %w", provider.key, err)
	}
	whole := l.peek(provider.get("mode")) == "singleValue"
	return func() (string, error) {
		text, err := readSecretFile(path)
		if err != nil || whole {
			return text, err
		}
		return pointTo(parseNode(path, text, nil), id)
	}, nil
}

func readSecretFile(path string) (string, error) {
	text, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("the file it names %w", err)
	}
	return text, nil
}

// pointTo returns the text at a JSON pointer (RFC 6901).
func pointTo(n node, pointer string) (string, error) {
	if n.broken != nil {
		return "", n.broken
	}
	file := n.file
	steps, isPointer := strings.CutPrefix(pointer, "/")
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for step := range strings.SplitSeq(steps, "/") {
		items, _ := n.value.([]node)
		fields, _ := n.value.(object)
		n = fields[unescape.Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			n = items[i]
		}
	}
	if text, ok := n.value.(string); ok && isPointer {
		return text, nil
	}
	return "", fmt.Errorf("its id is not a JSON pointer to text in %s", file)
}

func checkAPISecret(value string) (string, error) {
	if len(value) < minAPISecretBytes {
		return "", fmt.Errorf("must be at least %d bytes long; `openssl rand -hex 32` makes one", minAPISecretBytes)
	}
	return value, nil
}
