package source

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sideclaw/sideclaw/internal/secret"
)

var variableName = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

// fetcher gets a secret's current value. It must not hold on to the Reader, which has every file's contents.
type fetcher func() (string, error)

func fixed(value string, err error) (fetcher, error) {
	return func() (string, error) { return value, nil }, err
}

// Secret returns the secret that n holds or refers to or, with isFile, the one in the file that n names.
// A secret that fails check, now or after its file is replaced, is an error.
func (r *Reader) Secret(n Node, isFile bool, check func(string) (string, error)) secret.Secret {
	fetch, err := r.fetcher(n, isFile)
	read := func() (string, error) {
		value, err := fetch()
		value = trim(value)
		switch {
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
		r.Wrong(n, "%v", err)
		return secret.Secret{}
	}
	where := n.Where()
	return secret.From(func() (string, error) {
		value, err := read()
		if err != nil {
			return "", Problem{Where: where, Message: err.Error()}
		}
		return value, nil
	})
}

func (r *Reader) fetcher(n Node, isFile bool) (fetcher, error) {
	text, _ := n.Value.(string)
	name, isShorthand := strings.CutPrefix(trim(text), "$")
	_, isRef := n.Value.(object)
	switch {
	case isFile:
		path, err := r.resolvePath(n)
		return func() (string, error) { return ReadNamedFile(path) }, err
	case isRef:
		return r.refFetcher(n)
	case !n.Literal && isShorthand && variableName.MatchString(name):
		if r.Variable(name).Value == nil {
			// It may be a password that only looks like a name.
			const message = "needs a variable that is not set: a secret of the form $NAME names a variable"
			return nil, errors.New(message + r.unreadDotEnv)
		}
		return fixed(r.lookup(name))
	}
	return fixed(r.Text(n))
}

// WithoutRef puts text in the place of one of OpenClaw's secret references, or nothing if it cannot be followed.
func (r *Reader) WithoutRef(n Node) Node {
	if _, isRef := n.Value.(object); !isRef {
		return n
	}
	if id := r.Peek(n.Get("id")); r.Peek(n.Get("source")) == "env" && variableName.MatchString(id) {
		return Node{Value: "${" + id + "}"}
	}
	var value string
	if fetch, err := r.refFetcher(n); err == nil {
		value, _ = fetch()
	}
	return Node{Value: Escape(trim(value))}
}

// refFetcher follows a SecretRef: {source, provider, id}.
func (r *Reader) refFetcher(ref Node) (fetcher, error) {
	id := r.Peek(ref.Get("id"))
	switch source := r.Peek(ref.Get("source")); {
	case source == "exec", source == "store":
		return nil, fmt.Errorf(
			"sideclaw cannot read OpenClaw's %q secrets; give this one in sideclaw's environment or own file", source)
	case source == "env" && variableName.MatchString(id):
		return fixed(r.lookup(id))
	case source != "file" || id == "":
		return nil, errors.New(`must be text, or {source: "env" or "file", provider, id}`)
	}
	alias := r.Peek(First(ref.Get("provider"), r.OpenClaw.Get("secrets", "defaults", "file"), Node{Value: "default"}))
	provider := r.OpenClaw.Get("secrets", "providers", alias)
	if !provider.Get("path").IsSet() {
		return nil, errors.New("names a provider that has no path under secrets.providers")
	}
	path, err := r.Text(provider.Get("path"))
	if err == nil {
		path, err = absolute(path, r.openclawHome, "")
	}
	if err != nil {
		return nil, fmt.Errorf("%s.path: %w", provider.Key, err)
	}
	whole := r.Peek(provider.Get("mode")) == "singleValue"
	return func() (string, error) {
		text, err := ReadNamedFile(path)
		if err != nil || whole {
			return text, err
		}
		return pointTo(Parse(path, text), jsontext.Pointer(id))
	}, nil
}

// ReadNamedFile is [ReadText] for a file that a setting names.
func ReadNamedFile(path string) (string, error) {
	text, err := ReadText(path)
	if err != nil {
		return "", fmt.Errorf("the file it names %w", err)
	}
	return text, nil
}

// pointTo returns the text at a JSON pointer (RFC 6901).
func pointTo(n Node, pointer jsontext.Pointer) (string, error) {
	if n.Broken != nil {
		return "", n.Broken
	}
	file := n.File
	for step := range pointer.Tokens() {
		items, _ := n.Value.([]Node)
		fields, _ := n.Value.(object)
		n = fields[step]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
			n = items[i]
		}
	}
	if text, ok := n.Value.(string); ok && pointer.IsValid() {
		return text, nil
	}
	return "", fmt.Errorf("its id is not a JSON pointer to text in %s", file)
}
