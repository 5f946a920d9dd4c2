package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sideclaw/sideclaw/internal/config/source"
)

const (
	maxPort           = 65535
	maxTurnTimeout    = 24 * time.Hour
	maxHostBytes      = 253
	minAPISecretBytes = 32
)

var (
	agentID   = regexp.MustCompile(`^[[:alnum:]][\w-]*$`)
	hostName  = regexp.MustCompile(`^[[:alnum:]][\w.-]*$`)
	modelName = regexp.MustCompile(`^[^/\pZ\p{Cc}]+/[^\pZ\p{Cc}]+$`)
)

// ParseList splits names that are separated by commas, semicolons or spaces.
func ParseList(text string) ([]string, error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || source.IsBlank(r) })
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

// Between parses a whole number from low to high.
func Between(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("must be a whole number from %d to %d", low, high)
		}
		return n, nil
	}
}

// OneOf parses one of some lower-case words, in any case.
func OneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		text = strings.ToLower(text)
		if slices.Contains(choices, text) {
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

// parseAgent lower-cases an agent's id, as OpenClaw does.
func parseAgent(text string) (string, error) {
	if !agentID.MatchString(text) || len(text) > 64 {
		return "", errors.New("must be an OpenClaw agent id: 1 to 64 letters, digits, dashes or underscores")
	}
	return strings.ToLower(text), nil
}

func parseModel(text string) (string, error) {
	if !modelName.MatchString(text) {
		return "", errors.New("must be an OpenClaw model as provider/model; `openclaw models list` shows them")
	}
	return text, nil
}

// ParseLine accepts any one line of text.
func ParseLine(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("must be one line of text")
	}
	return text, nil
}

func parseAPISecret(value string) (string, error) {
	if len(value) < minAPISecretBytes {
		return "", fmt.Errorf("must be at least %d bytes long; `openssl rand -hex 32` makes one", minAPISecretBytes)
	}
	return value, nil
}

func parseHost(text string) (string, error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return addr.String(), nil
	}
	if !hostName.MatchString(text) || len(text) > maxHostBytes {
		return "", errors.New("must be an IP address or a host name, with no scheme or port")
	}
	return strings.ToLower(text), nil
}

func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err == nil && host != "" {
		_, err = parseHost(host)
	}
	if _, portErr := Between(0, maxPort)(port); err != nil || portErr != nil {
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
	if _, err := Between(1, maxPort)(u.Port()); err != nil && u.Port() != "" {
		return "", fmt.Errorf("its port %w", err)
	}
	if _, err := parseHost(u.Hostname()); err != nil {
		return "", errors.New("its host is neither an IP address nor a host name")
	}
	u.Scheme = strings.Replace(u.Scheme, "http", "ws", 1)
	return strings.TrimRight(u.String(), "/"), nil
}

// ParseNetworkURL returns a wss URL with no trailing slash, or a ws one on loopback. It also takes https and http.
func ParseNetworkURL(text string) (string, error) {
	text, err := parseSocketURL(text)
	if err != nil {
		return "", err
	}
	if u, err := url.Parse(text); err != nil || u.Scheme == "ws" && !isLoopback(u.Hostname()) {
		return "", errors.New("would send credentials unencrypted: use wss:// or https://, except on loopback")
	}
	return text, nil
}
