package config

import (
	"encoding/json"
	"maps"

	"github.com/sideclaw/sideclaw/internal/config/source"
)

// Draft is an own file that has not been saved yet, and what it amounts to.
type Draft struct {
	Settings
	// Saved is the own file as it is now, and File what it would become.
	Saved, File File
	// Found also has the accounts that are turned off.
	Found []Account
	// Problems name the place that each wrong value came from.
	Problems source.Problems
}

// Gather is [Load] with answers before every other source. It also drafts an own file that needs neither the flags,
// the variables nor the old plugins' settings. References to variables and secret files stay references, and
// disabled accounts come along. Writing that file may lose something if a problem has no Setting.
func Gather(options Options, answers File) Draft {
	l := newLoader(options)
	l.draft = &Draft{Saved: File{}, File: File{}}
	l.draft.Settings = l.load(answers)
	saved, _ := l.Plain(l.own, false).(map[string]any)
	maps.Copy(l.draft.Saved, saved)
	l.draft.Problems = l.Problems
	return *l.draft
}

// gather copies the given values of a section to the draft, if there is one.
func (l *loader) gather(section Section, choices []choice) {
	if l.draft == nil {
		return
	}
	for i, row := range section.Table {
		c, key := &choices[i], row.Key
		// A copy of the secret that openclaw.json holds would go stale.
		isCopy := c.Key == gatewayTokenVariable && l.Peek(c.Node) == l.inOpenClaw("gateway.auth.token").Value
		if !c.isGiven() || isCopy && c.Broken == nil {
			continue
		}
		if c.isFile {
			key += "File"
		}
		// From here on the value is read as it will be from the file.
		if c.Literal && c.Broken == nil {
			text := l.Peek(c.Node)
			if c.isFile || row.Value.isPath {
				text = l.Path(c.Node)
			}
			c.Value, c.Literal = source.Escape(text), false
		}
		if written := l.WithoutRef(c.Node); written.IsSet() {
			l.draft.File.Set(l.Plain(written, false), section.Path, key)
		}
	}
}

// OpenClaw is openclaw.json as OpenClaw would see it.
type OpenClaw struct {
	// JSON has its includes merged, and those variables filled in that are set.
	JSON []byte
	// Path makes a path of that file absolute.
	Path func(string) string
}

// ReadOpenClaw reads all of openclaw.json, for the commands that set OpenClaw up.
func ReadOpenClaw(options Options) (OpenClaw, error) {
	r := source.NewReader(options.Getenv)
	r.ReadOpenClaw()
	data, _ := json.Marshal(r.Plain(r.OpenClaw, true))
	return OpenClaw{data, r.OpenClawPath}, r.Problems.Err()
}
