package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 2 << 20

// Node is a value that remembers where it was written.
type Node struct {
	// File is empty for a flag or a variable, whose name is then in Key.
	File, Key string
	// Value is nil, a string, a float64, a bool, a []Node or an object.
	Value any
	// Literal text is not searched for ${VAR}.
	Literal bool
	// Broken says why the value is unknown, wholly or in part. It counts as a
	// problem only once a setting depends on the value.
	Broken *Problem
}

type object = map[string]Node

// newNode wraps a parsed value of file.
func newNode(file string, value any) Node {
	switch v := value.(type) {
	case map[string]any:
		fields := make(object, len(v))
		for key, field := range v {
			fields[key] = newNode(file, field)
		}
		value = fields
	case []any:
		items := make([]Node, len(v))
		for i, item := range v {
			items[i] = newNode(file, item)
		}
		value = items
	}
	return Node{File: file, Value: value}
}

// Parse turns the JSON5 text of file into a tree.
func Parse(file, text string) Node {
	value, problem := parseJSON5(file, text)
	n := newNode(file, value)
	n.Broken = problem
	return n
}

// Read reads a settings file. One that is absent is empty.
func Read(file string) Node {
	text, err := ReadText(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Node{File: file, Broken: &Problem{Where: file, Message: err.Error()}}
	}
	return Parse(file, text)
}

// Where names the flag, the variable, or the file and key.
func (n Node) Where() string {
	if n.File == "" || n.Key == "" {
		return n.File + n.Key
	}
	return n.File + ": " + n.Key
}

// IsSet is false for what is absent, null or blank.
func (n Node) IsSet() bool {
	text, isText := n.Value.(string)
	return n.Broken != nil || n.Value != nil && (!isText || trim(text) != "")
}

// AsObject returns n, broken if it is something other than an object.
func (n Node) AsObject() Node {
	if _, ok := n.Value.(object); !ok && n.Value != nil && n.Broken == nil {
		n.Broken = &Problem{Where: n.Where(), Message: "must be an object: { … }"}
	}
	return n
}

// Get walks down a path of keys.
func (n Node) Get(path ...string) Node {
	for _, key := range path {
		n = n.AsObject()
		fields, _ := n.Value.(object)
		child, found := fields[key]
		if !found {
			child.File = n.File
		}
		// A broken include may have held a missing key or part of a container,
		// but cannot override a single value that comes after it.
		if child.Broken == nil && (!found || child.isContainer()) {
			child.Broken = n.Broken
		}
		if !IsPlainName(key) {
			key = fmt.Sprintf("%.64q", key)
		}
		child.Key = strings.TrimPrefix(n.Key+"."+key, ".")
		n = child
	}
	return n
}

func (n Node) isContainer() bool {
	switch n.Value.(type) {
	case object, []Node:
		return true
	}
	return false
}

// Keys lists an object's keys in order.
func (n Node) Keys() []string {
	fields, _ := n.Value.(object)
	return slices.Sorted(maps.Keys(fields))
}

// Items lists an array's values. Anything else is a list of itself.
func (n Node) Items() []Node {
	items, ok := n.Value.([]Node)
	if !ok || n.Broken != nil {
		return []Node{n}
	}
	items = slices.Clone(items)
	for i := range items {
		items[i].Key = n.Key + "[" + strconv.Itoa(i) + "]"
	}
	return items
}

// First returns the candidate that takes precedence.
func First(candidates ...Node) Node {
	if i := slices.IndexFunc(candidates, Node.IsSet); i >= 0 {
		return candidates[i]
	}
	return Node{}
}

// IsPlainName reports whether name is fit to print as it is.
func IsPlainName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// IsBlank reports whether r is a space, or one of the invisible marks that come along with a paste.
func IsBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func trim(text string) string { return strings.TrimFunc(text, IsBlank) }

// ReadText reads a small text file. Its errors leave out the path, which may
// be a secret given to a setting that wanted a file.
func ReadText(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	case !info.Mode().IsRegular() && path != os.DevNull: // opening a pipe would block
		return "", errors.New("is not a regular file")
	case info.Size() > maxFileBytes:
		return "", fmt.Errorf("is larger than %d MiB", maxFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	text, _, err := transform.String(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), string(data))
	return text, err
}
