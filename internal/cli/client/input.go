package client

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxTextBytes is the most that a post or a delegation can hold.
const MaxTextBytes = 1 << 20

// ReadText reads text as people save it: with or without a byte-order mark, and
// with either line end. It refuses what it would have to cut or guess at. Its
// errors go on from the name of the source.
func ReadText(source io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), MaxTextBytes+1))
	text := string(data)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be read: %w", err)
	case len(text) > MaxTextBytes:
		return "", fmt.Errorf("has more than %d bytes, which is the limit", MaxTextBytes)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", errors.New("is not UTF-8 text; save it as UTF-8, or convert it with iconv")
	}
	return strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), nil
}
