// Package secret holds credentials in a form that cannot be printed by accident.
package secret

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const mask = "[redacted]"

// Secret is a credential that is looked up each time it is needed, so that a
// rotated file takes effect at the next dial. The zero value is "not set".
type Secret struct {
	read func() (string, error)
}

// Literal returns a secret with a fixed value. An empty value is "not set".
func Literal(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return From(func() (string, error) { return value, nil })
}

// From returns a secret whose value comes from read at each use.
func From(read func() (string, error)) Secret { return Secret{read: read} }

// IsSet reports whether the secret was configured.
func (s Secret) IsSet() bool { return s.read != nil }

// Reveal returns the current value, or "" when the secret is not set.
func (s Secret) Reveal() (string, error) {
	if s.read == nil {
		return "", nil
	}
	return s.read()
}

// Format masks the secret under every fmt verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(mask)) }

// MarshalText masks the secret in JSON and in logs.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }

// Scrub masks values in text. Peers may quote a credential back in an error.
func Scrub(text string, values ...string) string {
	// Longest first, in one pass: a value that is part of another must not leave the rest showing.
	var pairs []string
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b string) int { return len(b) - len(a) }) {
		if value != "" {
			pairs = append(pairs, url.QueryEscape(value), mask, value, mask)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
