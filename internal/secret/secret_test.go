package secret_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/internal/secret"
)

func TestNeverPrinted(t *testing.T) {
	const value = "hunter2"
	s := secret.Literal(value)
	holder := struct{ Exported, unexported secret.Secret }{s, s}
	var out bytes.Buffer
	for _, v := range []any{s, &s, holder, &holder, []secret.Secret{s}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x"} {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		if err := json.NewEncoder(&out).Encode(v); err != nil {
			t.Fatal(err)
		}
	}
	if text := out.String(); strings.Contains(text, value) || strings.Contains(text, fmt.Sprintf("%x", value)) || !strings.Contains(text, "[redacted]") {
		t.Errorf("not masked: %s", text)
	}
}

func TestUnset(t *testing.T) {
	for _, s := range []secret.Secret{{}, secret.Literal("")} {
		if value, err := s.Reveal(); s.IsSet() || value != "" || err != nil {
			t.Errorf("IsSet = %v, Reveal = %q, %v", s.IsSet(), value, err)
		}
	}
}

func TestReadAtEachUse(t *testing.T) {
	value, failure := "old", error(nil)
	s := secret.From(func() (string, error) { return value, failure })
	for _, value = range []string{"old", "new"} {
		if got, err := s.Reveal(); got != value || err != nil {
			t.Errorf("Reveal = %q, %v; want %q", got, err, value)
		}
	}
	failure = errors.New("gone")
	if _, err := s.Reveal(); !errors.Is(err, failure) {
		t.Errorf("Reveal error = %v", err)
	}
}

func TestScrub(t *testing.T) {
	const token = "a+b/c="
	for _, c := range []struct {
		text   string
		values []string
		want   string
	}{
		{"bad " + token + " in ?token=" + url.QueryEscape(token), []string{token}, "bad [redacted] in ?token=[redacted]"},
		{"nothing here", []string{"", token}, "nothing here"},
		{"key key-and-more", []string{"key", "key-and-more"}, "[redacted] [redacted]"},
		{"one red", []string{"one", "red"}, "[redacted] [redacted]"},
	} {
		if got := secret.Scrub(c.text, c.values...); got != c.want {
			t.Errorf("Scrub(%q) = %q, want %q", c.text, got, c.want)
		}
	}
}
