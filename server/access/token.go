// Package access issues and checks the API's tokens, and says when local callers need one.
package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sideclaw/sideclaw/internal/secret"
)

// Scope is one kind of thing that a token allows.
type Scope string

// The scopes.
const (
	// Read covers status, tasks, channel contents and metrics.
	Read     Scope = "read"
	Search   Scope = "search"
	Delegate Scope = "delegate"
	// Post covers posts and every other write to a channel.
	Post   Scope = "post"
	Cancel Scope = "cancel"
	// Admin covers a backup of the journal, which holds the keys of running guest turns.
	Admin Scope = "admin"
)

// Scopes lists every scope.
var Scopes = []Scope{Read, Search, Delegate, Post, Cancel, Admin}

const audience = "sideclaw"

type claims struct {
	jwt.RegisteredClaims
	Scope string `json:"scope"`
}

// Issue signs a token for a subject that lasts for lifetime.
func Issue(key secret.Secret, subject string, scopes []Scope, lifetime time.Duration) (string, error) {
	if len(scopes) == 0 || lifetime <= 0 {
		return "", errors.New("a token needs at least one scope and a positive lifetime")
	}
	var names []string
	for _, scope := range scopes {
		if !slices.Contains(Scopes, scope) {
			return "", fmt.Errorf("unknown scope %q; the scopes are %v", scope, Scopes)
		}
		names = append(names, string(scope))
	}
	signing, err := signingKey(key)
	if err != nil {
		return "", err
	}
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Subject: subject, Audience: jwt.ClaimStrings{audience},
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
		},
		Scope: strings.Join(names, " "),
	}).SignedString(signing)
}

// Grant is what a caller may do.
type Grant struct {
	Scopes []Scope
	// Expires is zero for a local caller without a token.
	Expires time.Time
}

// ErrNotSigned says that a token is malformed, or was signed with another key.
var ErrNotSigned = errors.New("the token is not one that this sideclaw signed")

// Verify checks a token and returns what it allows.
func Verify(key secret.Secret, token string) (Grant, error) {
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return signingKey(key) },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired(), jwt.WithAudience(audience))
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return Grant{}, errors.New("the token has expired")
	case err != nil:
		return Grant{}, ErrNotSigned
	}
	grant := Grant{Expires: c.ExpiresAt.Time}
	for name := range strings.FieldsSeq(c.Scope) {
		grant.Scopes = append(grant.Scopes, Scope(name))
	}
	return grant, nil
}

func signingKey(key secret.Secret) ([]byte, error) {
	value, err := key.Reveal()
	if err == nil && value == "" {
		// With an empty key, anyone could sign.
		err = errors.New("SIDECLAW_API_SECRET is not set")
	}
	return []byte(value), err
}
