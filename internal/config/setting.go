package config

import (
	"slices"

	"github.com/sideclaw/sideclaw/internal/config/source"
	"github.com/sideclaw/sideclaw/internal/secret"
)

// Setting is one row of the table. Loading, validation, init and docs/settings.md all follow from it.
type Setting struct {
	// Key is its name within its section of the own file, and Plugin its name in the old plugin's settings, if any.
	Key, Variable, Plugin string
	// Flag may stand for the variable. With a Usage, init has that flag.
	Flag, Usage string
	Value       Value
	// Default is parsed like a given value. For a setting with none, Unset may tell the reader what holds.
	Default, Unset string
	// Required is for the settings without which an account cannot work. Giving one turns the account on.
	Required bool
	// Partner is the key of a setting that must come from the same source as this one.
	Partner string
	Doc     string
	// Ask is how init asks for an account's setting. It tries the account once it has the rows up to the last secret.
	Ask Question
}

// Question is what init asks for a setting.
type Question struct {
	// Text is the prompt. Intro is said before that of a list.
	Text, Intro string
	// Again has it asked once more whenever the account's secret is refused.
	Again bool
	// Check, if set, must accept each entry of a list that is typed.
	Check func(string) error
}

// AskTrusted is the question for a list of those who get the owner's agent.
func AskTrusted(what, intro string, check func(string) error) Question {
	const warning = "\n  Those you trust get your own agent, with its memory and its shell."
	return Question{Text: what + " to trust, or Enter for none", Intro: intro + warning, Check: check}
}

// Section is one object of the own file.
type Section struct {
	// Path leads to the object.
	Path  []string
	Table []Setting
	// plugin is the dotted path of the old plugin's settings in openclaw.json.
	plugin string
}

// Key is the full name of one of the section's settings, as in [source.Problem].
func (s Section) Key(key string) string { return source.Node{}.Get(s.Path...).Get(key).Key }

// Row returns the setting with a key.
func (s Section) Row(key string) Setting {
	return s.Table[slices.IndexFunc(s.Table, func(row Setting) bool { return row.Key == key })]
}

// Value is a setting's type: how it is parsed, and into which field.
type Value struct {
	// A secret may also come from a file, which the key plus File or the variable plus _FILE names.
	IsSecret, IsList bool
	isPath           bool
	// read is called even if nothing is set.
	read func(l *loader, c choice)
}

// Parsed is a single value.
func Parsed[T any](dst *T, parse func(string) (T, error)) Value {
	return Value{read: func(l *loader, c choice) { set(l, dst, parse, c.Node) }}
}

// Switch is true or false.
func Switch(dst *bool) Value { return Parsed(dst, parseBool) }

// List is ids or names, from an array or from separated text.
func List(dst *[]string) Value {
	return Value{IsList: true, read: func(l *loader, c choice) { *dst = l.list(c.Node) }}
}

// Secret is a credential. parse is applied at each use, since its file may have been replaced.
func Secret(dst *secret.Secret, parse func(string) (string, error)) Value {
	return Value{IsSecret: true, read: func(l *loader, c choice) {
		if c.IsSet() {
			*dst = l.Secret(c.Node, c.isFile, parse)
		}
	}}
}

// filePath is a path, which init saves in full.
func filePath(dst *string) Value {
	return Value{isPath: true, read: func(l *loader, c choice) { *dst = l.Path(c.Node) }}
}

// set parses n into dst, unless it is unset or wrong.
func set[T any](l *loader, dst *T, parse func(string) (T, error), n source.Node) {
	if !n.IsSet() {
		return
	}
	var value T
	text, err := l.Text(n)
	if err == nil {
		value, err = parse(text)
	}
	if err != nil {
		l.Wrong(n, "%v", err)
		return
	}
	*dst = value
}

func (l *loader) list(n source.Node) (all []string) {
	if !n.IsSet() {
		return nil
	}
	for _, item := range n.Items() {
		// A blank entry must not turn an allow-list into "allow all".
		if !item.IsSet() {
			l.Wrong(item, "is empty")
		}
		var words []string
		set(l, &words, ParseList, item)
		all = append(all, words...)
	}
	return all
}
