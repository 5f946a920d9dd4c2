package openclaw

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/sideclaw/sideclaw/internal/text"
)

// disarm escapes each $name, which OpenClaw would take as a call of a skill.
// A name without a lower-case letter ($5, $HOME) is no skill and stays as it is.
func disarm(message string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(message, "$")
		if !found && out.Len() == 0 {
			return message
		}
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name := after[:len(after)-len(strings.TrimLeftFunc(after, isSkillLetter))]
		// An even number of backslashes escapes only itself.
		if backslashes := len(before) - len(strings.TrimRight(before, `\`)); backslashes%2 == 0 && name != strings.ToUpper(name) {
			out.WriteByte('\\')
		}
		out.WriteByte('$')
		message = after
	}
}

func isSkillLetter(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_:", r))
}

// withoutSilence removes the word of silence from an answer that is nothing else, or that ends with it.
func withoutSilence(answer string) string {
	if text.IsSilence(answer) {
		return ""
	}
	trimmed := strings.TrimRightFunc(answer, unicode.IsSpace)
	if at := strings.LastIndexByte(trimmed, '\n'); at >= 0 && text.IsSilence(trimmed[at:]) {
		return strings.TrimRightFunc(trimmed[:at], unicode.IsSpace)
	}
	return answer
}

// privateMarkup matches code, which is kept, or else what the gateway removes from a final response.
var privateMarkup = sync.OnceValue(func() *regexp.Regexp {
	const reasoning = `(?:antml:|mm:)?(?:think(?:ing)?|thought|reasoning|antthinking)\b[^<>]*>`
	return regexp.MustCompile("(?ims)(^```.*?^```|`[^`\\n]+`)" +
		`|<\s*` + reasoning + `.*?(?:<\s*/\s*` + reasoning + `|\z)|</?final>` +
		`|^[ \t]*MEDIA:[^\n]*\n?` +
		`|\[\[\s*(?:reply_to|audio_as_voice)[^\]\n]*\]\]`)
})

// clean makes a text from the history what the final response would have held.
func clean(raw string) string {
	return strings.TrimSpace(privateMarkup().ReplaceAllString(raw, "$1"))
}
