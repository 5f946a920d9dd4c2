// Package text reads, cuts, splits and names remote text without breaking a character.
package text

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	ellipsis  = "…"
	lineLimit = 300
	fence     = "```"
)

// Read reads UTF-8, or UTF-16 with a byte-order mark, as at most limit bytes of UTF-8.
// It refuses what it would have to cut or guess at. Its errors go on from the name of the source.
func Read(source io.Reader, limit int) (string, error) {
	decoder := transform.Chain(xunicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(source, decoder), int64(limit)+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8), bytes.Contains(data, []byte{0}):
		return "", errors.New("is not UTF-8 text; save it as UTF-8, or convert it with iconv")
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", err)
	case len(data) > limit:
		return "", fmt.Errorf("has more than %d bytes, which is the limit", limit)
	}
	return string(data), nil
}

// Head returns the longest start of s that has at most limit bytes. It keeps none of the rest in memory.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	limit = max(limit, 0)
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return strings.Clone(s[:limit])
}

// Shorten fits s into limit bytes, and ends it with an ellipsis if it was cut.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return Head(s, limit-len(ellipsis)) + ellipsis
}

// Line makes s one short line with no control characters, for names and errors.
func Line(s string) string {
	words := strings.FieldsFunc(Shorten(s, lineLimit), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD")
}

// Printable replaces the control characters in s, so that it cannot steer a terminal. Unlike Line, it cuts nothing.
func Printable(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsControl), " ") }

// Silence is the word with which an agent says nothing.
const Silence = "NO_REPLY"

// IsSilence reports whether s is blank or only that word, however it is dressed.
func IsSilence(s string) bool {
	bare := strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) || r == '`' })
	return strings.TrimSpace(s) == "" || strings.EqualFold(bare, Silence)
}

// Digest names a list of values by 32 hex digits. Different lists get different names.
func Digest(values ...string) string {
	hash := sha256.New()
	for _, value := range values {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(value), value)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Split cuts s into parts of at most limit bytes, at a paragraph, line, sentence
// or word if it can. A code block that is cut is closed and opened again.
func Split(s string, limit int) []string {
	var parts []string
	reopen := ""
	for len(reopen)+len(s) > limit {
		head := Head(s, limit-len(reopen)-len("\n"+fence))
		for _, boundary := range []string{"\n\n", "\n", ". ", " "} {
			if at := strings.LastIndex(head, boundary); at > len(head)/2 {
				head = head[:at+len(boundary)]
				break
			}
		}
		s = s[len(head):]
		part := reopen + head
		if reopen = openFence(part); reopen != "" {
			part = strings.TrimSuffix(part, "\n") + "\n" + fence
		}
		parts = append(parts, part)
	}
	return append(parts, reopen+s)
}

// openFence returns the opening line of a code block that s leaves open.
func openFence(s string) string {
	open := ""
	for line := range strings.Lines(s) {
		switch {
		case !strings.HasPrefix(line, fence) || strings.Count(line, fence) > 1:
		case open == "":
			open = Head(strings.TrimSpace(line), 24) + "\n"
		default:
			open = ""
		}
	}
	return open
}
