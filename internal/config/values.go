package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"
)

const (
	maxPort        = 65535
	maxTurnTimeout = 24 * time.Hour
	lowerAlnum     = "abcdefghijklmnopqrstuvwxyz0123456789"
)

// resolve returns n's value as trimmed text with its variables filled in.
func (l *loader) resolve(n node) (string, error) {
	if n.broken != nil {
		return "", n.broken
	}
	text, err := scalarText(n.value)
	if err == nil && !n.literal {
		text, err = l.expand(text)
	}
	return trim(text), err
}

// peek reads a value that is only a hint, and so cannot be a problem.
func (l *loader) peek(n node) string {
	text, _ := l.resolve(n)
	return text
}

// set parses the first candidate that is set into dst, and returns that candidate.
func set[T any](l *loader, dst *T, parse func(string) (T, error), candidates ...node) node {
	n := first(candidates...)
	if !n.isSet() {
		return n
	}
	var value T
	text, err := l.resolve(n)
	if err == nil {
		value, err = parse(text)
	}
	if err != nil {
		l.wrong(n, "%v", err)
	} else {
		*dst = value
	}
	return n
}

// list reads ids or names from an array or from separated text.
func (l *loader) list(candidates ...node) (all []string) {
	if n := first(candidates...); n.isSet() {
		for _, item := range n.items() {
			// A blank entry must not turn an allow-list into "allow all".
			if !item.isSet() {
				l.wrong(item, "is empty")
			}
			var words []string
			set(l, &words, parseList, item)
			all = append(all, words...)
		}
	}
	return all
}

// resolvePath reads a path. One in a file is relative to that file.
func (l *loader) resolvePath(n node) (string, error) {
	path, err := l.resolve(n)
	if err != nil {
		return "", err
	}
	return absolute(path, l.home, filepath.Dir(n.file))
}

func parseList(text string) ([]string, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || trim(string(r)) == "" })
	if len(words) == 0 || strings.ContainsAny(text, `[]"'`) {
		return nil, errors.New("must be names separated by commas, with no brackets or quotes")
	}
	return words, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func between(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("must be a whole number from %d to %d", low, high)
		}
		return n, nil
	}
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(choices, text) {
			return text, nil
		}
		return "", fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
	}
}

func parseTimeout(text string) (time.Duration, error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d <= 0 || d > maxTurnTimeout {
		return 0, errors.New(`must be a time such as "90s" or "10m", above zero and at most "24h"`)
	}
	return d, nil
}

func parseLevel(text string) (level slog.Level, err error) {
	if strings.EqualFold(text, "warning") {
		return slog.LevelWarn, nil
	}
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, errors.New("must be one of debug, info, warn, error")
	}
	return level, nil
}

// isName reports whether text is lower-case letters and digits, with marks anywhere but first.
func isName(text, marks string, longest int) bool {
	return text != "" && len(text) <= longest && strings.Contains(lowerAlnum, text[:1]) && strings.Trim(text, lowerAlnum+marks) == ""
}

func parseHubName(text string) (string, error) {
	if !isName(text, "._-", 63) {
		return "", errors.New("must be 1 to 63 lower-case letters, digits, dots, dashes or underscores, starting with a letter or digit")
	}
	return text, nil
}

// parseAgent lower-cases an agent's id, as OpenClaw does.
func parseAgent(text string) (string, error) {
	if text = strings.ToLower(text); !isName(text, "_-", 64) {
		return "", errors.New("must be an OpenClaw agent id: 1 to 64 letters, digits, dashes or underscores")
	}
	return text, nil
}

func parseModel(text string) (string, error) {
	provider, model, _ := strings.Cut(text, "/")
	if provider == "" || model == "" || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
		return "", errors.New("must be an OpenClaw model as provider/model; `openclaw models list` shows them")
	}
	return text, nil
}

func parseLine(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("must be one line of text")
	}
	return text, nil
}

func parseUUID(text string) (string, error) {
	id, err := uuid.Parse(text)
	if err != nil || len(text) != len(id.String()) {
		return "", errors.New("must be a UUID")
	}
	return id.String(), nil
}

func parseHost(text string) (string, error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return addr.String(), nil
	}
	if text = strings.ToLower(text); !isName(text, "._-", 253) {
		return "", errors.New("must be an IP address or a host name, with no scheme or port")
	}
	return text, nil
}

func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err == nil && host != "" {
		_, err = parseHost(host)
	}
	if _, portErr := between(0, maxPort)(port); err != nil || portErr != nil {
		return "", errors.New("must be host:port, such as 127.0.0.1:9090, or :9090 for every interface")
	}
	return text, nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// parseSocketURL returns a ws or wss URL with no trailing slash.
func parseSocketURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"ws", "wss", "http", "https"}, u.Scheme) {
		return "", errors.New("must be a URL that starts with wss://, https://, ws:// or http://")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return "", errors.New("must have no user name, password, query or fragment")
	}
	if _, err := between(1, maxPort)(u.Port()); err != nil && u.Port() != "" {
		return "", fmt.Errorf("its port %w", err)
	}
	if _, err := parseHost(u.Hostname()); err != nil {
		return "", errors.New("its host is neither an IP address nor a host name")
	}
	u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
	return strings.TrimRight(u.String(), "/"), nil
}

// parseNetworkURL is parseSocketURL for a peer whose credential crosses the internet.
func parseNetworkURL(text string) (string, error) {
	text, err := parseSocketURL(text)
	if err != nil {
		return "", err
	}
	if u, err := url.Parse(text); err != nil || u.Scheme == "ws" && !isLoopback(u.Hostname()) {
		return "", errors.New("would send credentials unencrypted: use wss:// or https://, except on loopback")
	}
	return text, nil
}
