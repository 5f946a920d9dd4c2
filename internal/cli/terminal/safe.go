// Package terminal writes for people, and keeps remote text from steering their terminal.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
)

// steers reports whether r can move the cursor, start an escape code or reorder
// text. The direction marks, which right-to-left writing needs, override nothing.
func steers(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' ||
		'\u2028' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069'
}

// Safe spells out each character that could steer a terminal, as \u001b, and
// leaves the rest, CRLF included. Applied to JSON, it does not change the value.
func Safe(text string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	for i, r := range text {
		if steers(r) && !strings.HasPrefix(text[i:], "\r\n") {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Line is Safe for text that must stay on one line.
func Line(text string) string { return Safe(strings.Join(strings.Fields(text), " ")) }
