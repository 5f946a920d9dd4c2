package access

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/server/access/sockowner"
)

const (
	// LocalKeyFile holds, in the state folder, the key for tokens that work only on loopback.
	// Whoever can read it can read the journal beside it anyway.
	LocalKeyFile = "local-key"
	// leastKeyLength keeps a file that was cut short from becoming a key that can be guessed.
	leastKeyLength = 32

	// OpenClaw cannot renew a token. Changing the key revokes it.
	agentTokenLifetime = 10 * 365 * 24 * time.Hour
	agentTokenRenewal  = 30 * 24 * time.Hour
)

// CheckLocalUsers returns why no caller can be admitted for its OS user, so that each needs a token. Otherwise it is nil.
func CheckLocalUsers(users []uint32) error {
	if len(users) == 0 {
		return errors.New("api.localUsers is none")
	}
	return sockowner.Supported()
}

// LocalKey is the key in a state folder. It is read at each use.
func LocalKey(stateDir string) secret.Secret {
	return secret.From(func() (string, error) {
		data, err := os.ReadFile(filepath.Join(stateDir, LocalKeyFile))
		if err != nil {
			return "", err
		}
		key := strings.TrimSpace(string(data))
		if len(key) < leastKeyLength {
			return "", fmt.Errorf("%s in the state folder is too short", LocalKeyFile)
		}
		return key, nil
	})
}

// HasLocalKey reports whether the state folder has a key that this process can use.
func HasLocalKey(stateDir string) bool {
	_, err := LocalKey(stateDir).Reveal()
	return err == nil
}

// NewLocalKey returns contents for a new LocalKeyFile.
func NewLocalKey() string { return rand.Text() + rand.Text() }

// IssueAgentToken signs the token of OpenClaw's MCP client and of the skill's scripts.
func IssueAgentToken(key secret.Secret) (string, error) {
	return Issue(key, "openclaw", []Scope{Read, Search, Delegate, Post}, agentTokenLifetime)
}

// IsLasting reports whether key signed the token, and the token is not about to expire.
func IsLasting(key secret.Secret, token string) bool {
	grant, err := Verify(key, token)
	return err == nil && time.Until(grant.Expires) > agentTokenRenewal
}
