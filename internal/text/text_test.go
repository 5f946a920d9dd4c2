package text_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/internal/text"
)

func TestSplitLosesNothingAndBreaksNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"word ", "漢字", "🦀", "End. ", "\n", "\n\n", strings.Repeat("x", 150)}
	for range 500 {
		var whole strings.Builder
		for range random.IntN(300) {
			whole.WriteString(pieces[random.IntN(len(pieces))])
		}
		parts := text.Split(whole.String(), 100)
		for _, part := range parts {
			if len(part) > 100 || !utf8.ValidString(part) {
				t.Fatalf("a part is %q", part)
			}
		}
		if strings.Join(parts, "") != whole.String() {
			t.Fatalf("%q became %q", whole.String(), parts)
		}
	}
}

func TestSplitClosesAndReopensACodeBlock(t *testing.T) {
	parts := text.Split("```go\n"+strings.Repeat("call()\n", 40)+"```", 100)
	for _, part := range parts {
		if len(part) > 100 || !strings.HasPrefix(part, "```go\n") || !strings.HasSuffix(part, "\n```") {
			t.Errorf("a part is %q", part)
		}
	}
	if calls := strings.Count(strings.Join(parts, ""), "call()\n"); calls != 40 {
		t.Errorf("%d lines are left", calls)
	}
}

func TestSilence(t *testing.T) {
	for s, want := range map[string]bool{
		"": true, " NO_REPLY\n": true, "no_reply.": true, `"NO_REPLY"`: true, "`NO_REPLY`": true,
		"No": false, "No reply": false, "NO_REPLY is a word": false, "...": false,
	} {
		if text.IsSilence(s) != want {
			t.Errorf("%q: want %v", s, want)
		}
	}
}

func TestLineAndDigest(t *testing.T) {
	if got := text.Line(" a\x1b[2J\r\nb\xff "); got != "a [2J b\uFFFD" {
		t.Errorf("Line gives %q", got)
	}
	// Stored keys and session names are digests, so the value may never change.
	if got := text.Digest("a", "bc"); got != "5310a58788781ab25d5ad7c3f8503582" || got == text.Digest("ab", "c") {
		t.Errorf("Digest gives %s", got)
	}
}

func TestRead(t *testing.T) {
	for data, want := range map[string]string{
		"caf\u00e9":              "café",
		"\xef\xbb\xbfcaf\u00e9":  "café",
		"\xff\xfea\x00\xe9\x00":  "aé",
		"\xfe\xff\x00a\x00\xe9":  "aé",
		"caf\xe9":                "is not UTF-8",
		"\xef\xbb\xbf\xe9a":      "is not UTF-8",
		"a\x00b\x00":             "is not UTF-8",
		"caf\u00e9\u00e9\u00e9s": "has more than 5 bytes",
	} {
		got, err := text.Read(strings.NewReader(data), 5)
		if got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q gave %q and %v, want %q", data, got, err, want)
		}
	}
}
