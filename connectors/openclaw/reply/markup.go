package reply

import (
	"regexp"
	"strings"
	"sync"

	"github.com/sideclaw/sideclaw/internal/text"
)

// code matches a Markdown code block, closed or not, or a code span.
const code = "(?ms:^[ \\t]*```.*?(?:^[ \\t]*```|\\z)|^[ \\t]*~~~.*?(?:^[ \\t]*~~~|\\z))|``[^\\n]+?``|`[^`\\n]+`"

// lazyRegexp compiles a pattern at its first use, which keeps it out of start-up time and idle memory.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// outsideCode is a pattern that finds nothing inside code.
type outsideCode func() *regexp.Regexp

func newOutsideCode(pattern string) outsideCode {
	return lazyRegexp("(" + code + ")|" + pattern)
}

// replace gives each match, and the pattern's groups in it, to change.
func (o outsideCode) replace(words string, change func(match string, groups []string) string) string {
	var out strings.Builder
	done := 0
	for _, at := range o().FindAllStringSubmatchIndex(words, -1) {
		if isCode := at[2] >= 0; isCode {
			continue
		}
		var groups []string
		for i := 4; i < len(at); i += 2 {
			groups = append(groups, words[max(at[i], 0):max(at[i+1], 0)])
		}
		out.WriteString(words[done:at[0]])
		out.WriteString(change(words[at[0]:at[1]], groups))
		done = at[1]
	}
	return out.String() + words[done:]
}

const reasoningTag = `(?:antml:|mm:)?(?:think(?:ing)?|thought|reasoning|antthinking)(?:[\s/][^<>]*)?>`

// markup has groups for the start of a block and for its end. A block that is never closed matches too:
// a search that gave up on it would start again after each piece of code, in quadratic time.
var markup = newOutsideCode(`(?ims:^<\s*` + reasoningTag + `.*?(?:<\s*/\s*` + reasoningTag + `|\z)` +
	`|(<\s*` + reasoningTag + `|\[\[tts:text\]\]).*?(<\s*/\s*` + reasoningTag + `|\[\[/tts:text\]\]|\z)` +
	`|</?final>|\[\[\s*(?:reply_to|audio_as_voice|/?tts\b)[^\[\]\n]*\]\])`)

// withoutMarkup removes what the gateway removes from a final response: reasoning, reply tags, and what is meant to be spoken.
func withoutMarkup(raw string) string {
	if !strings.ContainsAny(raw, "<[") {
		return raw
	}
	return markup.replace(raw, func(match string, groups []string) string {
		if groups[0] != "" && groups[1] == "" {
			return match // within a line, a tag that is never closed is being talked about
		}
		return ""
	})
}

var (
	// silenceMark matches the word of silence on a line of its own, or behind the last sentence, whose end is the group.
	silenceMark = newOutsideCode(`(?m:^[ \t*_"]*(?i:` + text.Silence + `)[ \t\r*_".!]*$\n?)` +
		`|([.!?…)。！？])\s*[*_]*` + text.Silence + `[*_.]*\s*\z`)
	// silenceFirst matches it in front of the first sentence, and silenceAsSubject where that sentence is about it.
	silenceFirst     = lazyRegexp(`\A\s*[*_]*` + text.Silence + `\**\s*(?:[.:,;!—–-]\s+|[。：，])?`)
	silenceAsSubject = lazyRegexp(`\A\s*[*_]*` + text.Silence + `(?:[a-z_'’]|\**\s*(?:是|表示|は|とは|` +
		`(?:is|isn['’]t|was|means|stands|tells|signals|should|will|can|does|and|or|ist|bedeutet|est|signifie|es|significa)\b))`)
)

func withoutSilence(words string) string {
	switch {
	case text.IsSilence(words):
		return ""
	case !strings.Contains(strings.ToUpper(words), text.Silence):
		return words
	}
	words = silenceMark.replace(words, func(_ string, kept []string) string { return kept[0] })
	if silenceAsSubject().MatchString(words) {
		return words
	}
	return silenceFirst().ReplaceAllString(words, "")
}
