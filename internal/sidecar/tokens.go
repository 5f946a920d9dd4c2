package sidecar

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/server/access"
)

// prepareLocalTokens keeps the state folder's key. Where callers cannot be admitted for their OS user, it also
// saves a token in the file that the skill's scripts read, so that they work without a run of init.
func prepareLocalTokens(settings config.Settings, log *slog.Logger) error {
	dir, api := settings.StateDir, settings.API
	if api.RequireToken {
		// Only the API secret counts then, and commands must not sign with a key that would be refused.
		err := os.Remove(filepath.Join(dir, access.LocalKeyFile))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	if !access.HasLocalKey(dir) {
		err := statedir.WriteLine(dir, access.LocalKeyFile, access.NewLocalKey())
		if err != nil {
			return err
		}
	}
	reason := access.CheckLocalUsers(api.LocalUsers)
	if reason == nil {
		return nil
	}
	log.Info("local callers need a token", "reason", reason, "token_file", filepath.Join(dir, statedir.TokenFile))
	key, saved := access.LocalKey(dir), statedir.Token(dir)
	if access.IsLasting(key, saved) || access.IsLasting(api.Secret, saved) {
		return nil
	}
	token, err := access.IssueAgentToken(key)
	if err != nil {
		return err
	}
	return statedir.WriteLine(dir, statedir.TokenFile, token)
}
