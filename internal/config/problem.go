package config

import (
	"fmt"
	"strings"
)

// Problem is one thing wrong with the settings. It never quotes a value, since
// a secret may have been pasted anywhere.
type Problem struct {
	// Where is a flag, a variable, or a file with a key or a line.
	Where   string
	Message string
}

func (p Problem) Error() string { return p.Where + ": " + p.Message }

// Problems is the error of Load and ReadFile: all that is wrong, at once.
type Problems []Problem

// Error gives a line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// report collects the first problem of each place.
type report struct {
	problems Problems
	seen     map[string]bool
}

func (r *report) add(p Problem) {
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	if !r.seen[p.Where] {
		r.seen[p.Where] = true
		r.problems = append(r.problems, p)
	}
}

// wrong blames n, unless the fault lies further up in its file.
func (r *report) wrong(n node, format string, args ...any) {
	if n.broken != nil {
		r.add(*n.broken)
		return
	}
	r.add(Problem{n.where(), fmt.Sprintf(format, args...)})
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return r.problems
}
