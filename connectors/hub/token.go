package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
)

const (
	defaultLifetime = 15 * time.Minute
	renewAhead      = 2 * time.Minute
	renewRetry      = time.Minute
)

// token is a JWT and what it was made from.
type token struct {
	key, jwt string
	// owner is the user id of the agent's owner.
	owner   string
	renewAt time.Time
}

func (h *Hub) cachedToken() token { return *cmp.Or(h.cached.Load(), &token{}) }

// forgetToken makes the next dial fetch a new token. The old one is kept, to be masked in errors.
func (h *Hub) forgetToken() {
	stale := h.cachedToken()
	stale.renewAt = time.Time{}
	h.cached.Store(&stale)
}

// token returns a JWT that is good for a while, for the API key as it is now.
func (h *Hub) token(ctx context.Context) (token, error) {
	key, err := h.settings.APIKey.Reveal()
	if err != nil {
		return token{}, err
	}
	if cached := h.cachedToken(); cached.key == key && time.Now().Before(cached.renewAt) {
		return cached, nil
	}
	var answer struct {
		Token     string  `json:"token"`
		ExpiresIn float64 `json:"expires_in"`
	}
	err = h.http.JSON(ctx, wire.Request{
		Method: http.MethodPost, URL: h.settings.APIURL + "/auth/agent-token", Secret: key,
		Body: struct {
			APIKey string `json:"api_key"`
		}{key},
	}, &answer)
	if err == nil && answer.Token == "" {
		err = errors.New("the answer has no token")
	}
	if err != nil {
		return token{}, exchangeFailure(err)
	}
	// The hub checks the signature. The claims only say who the owner is and when to renew.
	var claims jwt.RegisteredClaims
	_, _, _ = jwt.NewParser().ParseUnverified(answer.Token, &claims)
	lifetime := defaultLifetime
	if answer.ExpiresIn > 0 {
		lifetime = time.Duration(min(answer.ExpiresIn, 86400) * float64(time.Second))
	}
	if expiry := claims.ExpiresAt; expiry != nil && time.Until(expiry.Time) > 0 {
		lifetime = min(lifetime, time.Until(expiry.Time))
	}
	// Round drops the monotonic reading, which stands still while a laptop sleeps.
	fresh := token{key, answer.Token, subject(answer.Token), time.Now().Round(0).Add(max(lifetime-renewAhead, lifetime/2))}
	h.cached.Store(&fresh)
	return fresh, nil
}

// subject returns a JWT's sub claim, or "" if it cannot be read. The JWT library would
// take the last of two, match the name in any case, and keep what it read before an error.
func subject(signed string) string {
	segments := strings.Split(signed, ".")
	if len(segments) != 3 {
		return ""
	}
	payload, err := jwt.NewParser().DecodeSegment(segments[1])
	if err != nil {
		return ""
	}
	claims := wire.Get[struct {
		Subject wire.Field[wire.ID] `json:"sub"`
	}](payload)
	return string(claims.Subject.Value)
}

// Probe implements task.Connector. It tries the API key without connecting, so it takes no running client's name.
func (h *Hub) Probe(ctx context.Context) error {
	defer h.http.DropIdle()
	_, err := h.token(ctx)
	return err
}

func exchangeFailure(err error) error {
	refused, _ := errors.AsType[*wire.StatusError](err)
	switch {
	case refused != nil && refused.Header.Get("X-Society-Agent-Status") == "deleted":
		return agentRemoved
	case refused != nil && (refused.Code == http.StatusUnauthorized || refused.Code == http.StatusForbidden):
		// Slowly, rather than never: a key file may be rotated.
		return &link.Refusal{Wait: time.Minute, Problem: fault.Problem{
			Code: "hub_bad_key", Message: "the hub refused the API key: " + err.Error(),
			Remedy: "Make a new key for this hub and set SOCIETY_AI_API_KEY, or run `sideclaw init`.",
		}}
	}
	return fmt.Errorf("exchanging the API key: %w", err)
}

// keepTokenFresh renews beside a live socket, so that a redial needs no exchange first.
func (h *Hub) keepTokenFresh(ctx context.Context) {
	wait := time.Until(h.cachedToken().renewAt)
	for link.Sleep(ctx, max(wait, time.Second/4)) {
		fresh, err := h.token(ctx)
		wait = time.Until(fresh.renewAt)
		if err != nil && ctx.Err() == nil {
			wait = max(renewRetry, wire.RetryAfter(err))
			h.log.Warn("could not renew the hub's token", "error", err)
		}
	}
}
