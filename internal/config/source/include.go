package source

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

const (
	includeKey      = "$include"
	maxIncludeDepth = 10
	maxIncludes     = 1000
	maxIncludeBytes = 8 << 20
)

// includer resolves the $include directives of openclaw.json.
type includer struct {
	// roots are the folders that an included file may be in.
	roots        []string
	files, bytes int
}

// resolve returns n with its includes in place. chain lists the files that led to it.
func (in *includer) resolve(n Node, chain []string) Node {
	switch value := n.Value.(type) {
	case []Node:
		for i := range value {
			value[i] = in.resolve(value[i], chain)
		}
	case object:
		directive, includes := value[includeKey]
		delete(value, includeKey)
		for _, key := range n.Keys() {
			value[key] = in.resolve(value[key], chain)
		}
		if !includes {
			return n
		}
		merged := Node{File: n.File}
		for _, target := range directive.Items() {
			merged = merge(merged, in.load(target, chain))
		}
		if len(value) == 0 {
			return merged
		}
		return merge(merged, n)
	}
	return n
}

func (in *includer) load(target Node, chain []string) Node {
	name, _ := target.Value.(string)
	path := filepath.Clean(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(target.File), path)
	}
	var text string
	var err error
	in.files++
	switch {
	case name == "":
		err = errors.New("must be a path or a list of paths")
	case slices.Contains(chain, path):
		err = errors.New("includes itself")
	case len(chain) > maxIncludeDepth:
		err = fmt.Errorf("is more than %d includes deep", maxIncludeDepth)
	case in.files > maxIncludes, in.bytes > maxIncludeBytes:
		err = fmt.Errorf("is past the limit of %d includes or %d MiB in all", maxIncludes, maxIncludeBytes>>20)
	case !in.allows(path):
		err = errors.New("is outside the folder of openclaw.json and OPENCLAW_INCLUDE_ROOTS")
	default:
		text, err = ReadText(path)
		in.bytes += len(text)
	}
	if err != nil {
		where := fmt.Sprintf("%s: %s %.200q", target.File, includeKey, name)
		return Node{File: target.File, Broken: &Problem{Where: where, Message: err.Error()}}
	}
	return in.resolve(Parse(path, text), append(slices.Clip(chain), path))
}

func (in *includer) allows(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return true // Reading it will name the cause.
	}
	return slices.ContainsFunc(in.roots, func(root string) bool {
		root, _ = filepath.EvalSymlinks(root)
		inside, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(inside)
	})
}

// merge lays over on top of base as OpenClaw does: objects merge, arrays join,
// and anything else is replaced. It uses up both.
func merge(base, over Node) Node {
	if over.Broken != nil || !over.isContainer() {
		return over
	}
	over.Broken = base.Broken
	switch top := over.Value.(type) {
	case object:
		if fields, ok := base.Value.(object); ok {
			for key, field := range top {
				fields[key] = merge(fields[key], field)
			}
			over.Value = fields
		}
	case []Node:
		if items, ok := base.Value.([]Node); ok {
			items = append(items, top...)
			over.Value = items
		}
	}
	return over
}
