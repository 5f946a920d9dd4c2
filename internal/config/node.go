package config

import (
	"errors"
	"fmt"
	"io"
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

// node is a value that remembers where it was written.
type node struct {
	// file is empty for a flag or a variable, whose name is then in key.
	file, key string
	// value is nil, a string, a float64, a bool, a []node or an object.
	value any
	// literal text is not searched for ${VAR}.
	literal bool
	// broken says why the value is unknown, wholly or in part. It counts as a
	// problem only once a setting depends on the value.
	broken *Problem
}

type object = map[string]node

// newNode wraps a parsed value of file.
func newNode(file string, value any) node {
	switch v := value.(type) {
	case map[string]any:
		fields := make(object, len(v))
		for key, field := range v {
			fields[key] = newNode(file, field)
		}
		value = fields
	case []any:
		items := make([]node, len(v))
		for i, item := range v {
			items[i] = newNode(file, item)
		}
		value = items
	}
	return node{file: file, value: value}
}

// parseNode turns what readText gave for file into a tree.
func parseNode(file, text string, err error) node {
	if err != nil {
		return node{file: file, broken: &Problem{file, err.Error()}}
	}
	value, problem := parseJSON5(file, text)
	n := newNode(file, value)
	n.broken = problem
	return n
}

// readNode reads a settings file. One that is absent is empty.
func readNode(file string) node {
	text, err := readText(file)
	if file == "" || errors.Is(err, fs.ErrNotExist) {
		return node{file: file}
	}
	return parseNode(file, text, err)
}

func (n node) where() string {
	if n.file == "" || n.key == "" {
		return n.file + n.key
	}
	return n.file + ": " + n.key
}

// isSet is false for what is absent, null or blank.
func (n node) isSet() bool {
	text, isText := n.value.(string)
	return n.broken != nil || n.value != nil && (!isText || trim(text) != "")
}

// asObject returns n, broken if it is something other than an object.
func (n node) asObject() node {
	if _, ok := n.value.(object); !ok && n.value != nil && n.broken == nil {
		n.broken = &Problem{n.where(), "must be an object: { … }"}
	}
	return n
}

// get walks down a path of keys.
func (n node) get(path ...string) node {
	for _, key := range path {
		n = n.asObject()
		fields, _ := n.value.(object)
		child, found := fields[key]
		if !found {
			child.file = n.file
		}
		// A broken include may have held a missing key or part of a container,
		// but cannot override a single value that comes after it.
		if child.broken == nil && (!found || child.isContainer()) {
			child.broken = n.broken
		}
		if !isPlainName(key) {
			key = fmt.Sprintf("%.64q", key)
		}
		child.key = strings.TrimPrefix(n.key+"."+key, ".")
		n = child
	}
	return n
}

func (n node) isContainer() bool {
	switch n.value.(type) {
	case object, []node:
		return true
	}
	return false
}

// keys lists an object's keys in order.
func (n node) keys() []string {
	fields, _ := n.value.(object)
	return slices.Sorted(maps.Keys(fields))
}

// items lists an array's values. Anything else is a list of itself.
func (n node) items() []node {
	items, ok := n.value.([]node)
	if !ok || n.broken != nil {
		return []node{n}
	}
	items = slices.Clone(items)
	for i := range items {
		items[i].key = n.key + "[" + strconv.Itoa(i) + "]"
	}
	return items
}

// first returns the candidate that takes precedence.
func first(candidates ...node) node {
	if i := slices.IndexFunc(candidates, node.isSet); i >= 0 {
		return candidates[i]
	}
	return node{}
}

// isPlainName reports whether name is fit to print as it is.
func isPlainName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// trim drops the spaces and invisible marks that come along with a paste.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// readText reads a small text file. Its errors leave out the path, which may
// be a secret given to a setting that wanted a file.
func readText(path string) (text string, err error) {
	defer func() {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("cannot be read: %w", pathErr.Err)
		}
	}()
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && path != os.DevNull {
		return "", errors.New("is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("is larger than %d MiB", maxFileBytes>>20)
	}
	data, _, err = transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	return string(data), err
}
