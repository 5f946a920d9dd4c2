package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/sideclaw/sideclaw/internal/config/source"
)

// origin is a source of settings. The lowest one that has a value wins.
type origin int

const (
	fromAnswer origin = iota
	fromProcess
	fromOwnFile
	fromPlugin
	fromDefault
)

// choice is a setting's value before it is parsed. If nothing is set, Key is the variable that could be.
type choice struct {
	source.Node
	origin origin
	// isFile says that the value names the file of a secret.
	isFile bool
}

func (c choice) isGiven() bool { return c.IsSet() && c.origin != fromDefault }

// choose picks the value of each row of a section, and reports what the own file should not have there.
func (l *loader) choose(section Section, plugin source.Node, withVariables bool) []choice {
	own := l.own.Get(section.Path...)
	answers := l.answers.Get(section.Path...)
	candidates := func(row Setting) (all [fromDefault + 1]choice) {
		all[fromAnswer].Node = answers.Get(row.Key)
		if withVariables && row.Variable != "" {
			given := source.First(flag(row.Flag, l.options.Flags[row.Flag]), l.Env(row.Variable))
			all[fromProcess] = secretOrFile(row.Value.IsSecret, given, l.Env(row.Variable+"_FILE"))
			all[fromDefault].Key = row.Variable
		}
		all[fromOwnFile] = secretOrFile(row.Value.IsSecret, own.Get(row.Key), own.Get(row.Key+"File"))
		if row.Plugin != "" {
			all[fromPlugin].Node = plugin.Get(row.Plugin)
		}
		all[fromDefault].Value = row.Default
		return all
	}

	var keys []string
	var choices []choice
	for _, row := range section.Table {
		keys = append(keys, row.Key)
		l.checkShape(own.Get(row.Key), row.Value.IsList)
		if row.Value.IsSecret {
			keys = append(keys, row.Key+"File")
			l.checkShape(own.Get(row.Key+"File"), false)
		}
		all := candidates(row)
		partners := all
		if row.Partner != "" {
			partners = candidates(section.Row(row.Partner))
		}
		best := fromAnswer
		for best < fromDefault && !all[best].IsSet() && !partners[best].IsSet() {
			best++
		}
		all[best].origin = best
		choices = append(choices, all[best])
	}
	l.checkKeys(own, keys)
	return choices
}

// secretOrFile picks between the two forms that a secret can have in one place.
func secretOrFile(isSecret bool, value, file source.Node) choice {
	if !isSecret || !file.IsSet() {
		return choice{Node: value}
	}
	if value.IsSet() && value.Broken == nil {
		value.Broken = &source.Problem{Where: value.Where(), Message: "is set together with " + file.Key + "; keep one"}
	}
	return choice{Node: source.First(value, file), isFile: !value.IsSet()}
}

// checkKeys reports an object of the own file that is none, or has a misspelt key.
func (l *loader) checkKeys(n source.Node, known []string) {
	if broken := n.AsObject().Broken; broken != nil {
		l.Add(*broken)
	}
	for _, key := range n.Keys() {
		if !slices.Contains(known, key) {
			l.Wrong(n.Get(key), "is not a setting; %s", suggest(key, known))
		}
	}
}

// checkShape reports a value of the own file that has the wrong form, even where it is overridden or turned off.
func (l *loader) checkShape(n source.Node, isList bool) {
	items := []source.Node{n}
	if isList {
		items = n.Items()
	}
	for _, item := range items {
		if _, err := item.Scalar(); err != nil && item.IsSet() {
			l.Wrong(item, "%v", err)
		}
	}
}

// suggest names the known key that is nearest to a wrong one, or else all of them.
func suggest(key string, known []string) string {
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(key[:min(len(key), 64)]), strings.ToLower(other))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= 2 {
		return "did you mean " + nearest + "?"
	}
	return "the keys here are " + strings.Join(known, ", ")
}
