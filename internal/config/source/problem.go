package source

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
	// Setting, such as "hub.apiKey", is set when another value for that setting would fix the problem.
	Setting string
}

func (p Problem) Error() string { return p.Where + ": " + p.Message }

// Problems is all that is wrong, at once.
type Problems []Problem

// Error gives a line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns nil if there is no problem.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// Add records a problem, unless its place has one already.
func (r *Reader) Add(p Problem) {
	if !r.reported[p.Where] {
		r.reported[p.Where] = true
		r.Problems = append(r.Problems, p)
	}
}

// Wrong blames n, unless the fault lies further up in its file.
func (r *Reader) Wrong(n Node, format string, args ...any) {
	if n.Broken != nil {
		r.Add(*n.Broken)
		return
	}
	r.Add(Problem{Where: n.Where(), Message: fmt.Sprintf(format, args...)})
}
