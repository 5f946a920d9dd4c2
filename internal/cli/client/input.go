package client

import (
	"io"
	"strings"

	"github.com/sideclaw/sideclaw/internal/text"
)

// MaxTextBytes is the most that a post or a delegation can hold.
const MaxTextBytes = 1 << 20

// ReadText is [text.Read] for what people save or pipe in, with either line end.
func ReadText(source io.Reader) (string, error) {
	content, err := text.Read(source, MaxTextBytes)
	return strings.TrimRight(strings.ReplaceAll(content, "\r\n", "\n"), "\n"), err
}
