package openclaw

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
)

// sessionKey is in lower case, as the gateway gives it back.
func sessionKey(agent, conversation string) string {
	return strings.ToLower("agent:" + agent + ":" + conversation)
}

type sessionParams struct {
	SessionKey string `json:"sessionKey"`
	RunID      string `json:"runId,omitempty"`
	MessageID  string `json:"messageId,omitempty"`
	EntryID    string `json:"entryId,omitempty"`
	Limit      int    `json:"limit,omitzero"`
	Offset     int    `json:"offset,omitzero"`
	MaxChars   int    `json:"maxChars,omitzero"`
}

// keyParams are those of the methods that call a session's key just "key".
type keyParams struct {
	Key              string `json:"key"`
	ExpectedID       string `json:"expectedSessionId,omitempty"`
	Archived         *bool  `json:"archived,omitzero"`
	ArchivedOnly     bool   `json:"archivedOnly,omitzero"`
	DeleteTranscript bool   `json:"deleteTranscript,omitzero"`
	ClearQueued      bool   `json:"clearQueued,omitzero"`
	Parent           string `json:"parentSessionKey,omitempty"`
	Fork             bool   `json:"fork,omitzero"`
}

// sessionInfo is a session as the gateway lists it.
type sessionInfo struct {
	Key             string `json:"key"`
	ID              string `json:"sessionId"`
	Status          string `json:"status"`
	LastRunID       string `json:"lastRunId"`
	Archived        bool   `json:"archived"`
	Pinned          bool   `json:"pinned"`
	HasActiveRun    bool   `json:"hasActiveRun"`
	LastActivity    int64  `json:"lastActivityAt"`
	LastInteraction int64  `json:"lastInteractionAt"`
	Updated         int64  `json:"updatedAt"`
}

// idleFor goes by use, since archiving a session updates it too.
func (s sessionInfo) idleFor() time.Duration {
	used := cmp.Or(max(s.LastActivity, s.LastInteraction), s.Updated)
	if used == 0 {
		return 0
	}
	return time.Since(time.UnixMilli(used))
}

// describe returns nil if there is no such session.
func (g *Gateway) describe(ctx context.Context, conn *link.Conn, key string) (*sessionInfo, error) {
	described, err := ask[struct {
		Session *sessionInfo `json:"session"`
	}](ctx, g, conn, "sessions.describe", keyParams{Key: key})
	return described.Session, err
}

func (g *Gateway) setArchived(ctx context.Context, conn *link.Conn, session sessionInfo, archived bool) error {
	if session.Archived == archived {
		return nil
	}
	_, err := ask[struct{}](ctx, g, conn, "sessions.patch", keyParams{Key: session.Key, ExpectedID: session.ID, Archived: &archived})
	return err
}

// restore takes a session out of the archive, with its context.
func (g *Gateway) restore(ctx context.Context, conn *link.Conn, key string) error {
	session, err := g.describe(ctx, conn, key)
	if session == nil {
		return err
	}
	return g.setArchived(ctx, conn, *session, false)
}

// deleteSession archives it first, without which operator.write may not delete it.
func (g *Gateway) deleteSession(ctx context.Context, conn *link.Conn, session sessionInfo) error {
	err := g.setArchived(ctx, conn, session, true)
	if err == nil {
		params := keyParams{Key: session.Key, ExpectedID: session.ID, ArchivedOnly: true, DeleteTranscript: true}
		_, err = ask[struct{}](ctx, g, conn, "sessions.delete", params)
	}
	return err
}

// stopSession ends a session's runs and sub-agents, and frees its MCP slot.
func (g *Gateway) stopSession(ctx context.Context, conn *link.Conn, key string) error {
	_, err := ask[struct{}](ctx, g, conn, "sessions.abort", keyParams{Key: key, ClearQueued: true})
	return err
}

// freeSlot frees a session's MCP slot, unless something there is still at work.
func (g *Gateway) freeSlot(ctx context.Context, conn *link.Conn, key string) error {
	jobs, err := g.jobs(ctx, conn, key)
	if err != nil || slices.ContainsFunc(jobs, func(j job) bool { return j.isRunning() || j.isOwed() }) {
		return err
	}
	return g.stopSession(ctx, conn, key)
}

// conversationLocks keep a turn and the calls that stop, archive or delete its session apart.
type conversationLocks struct {
	// held has, by a conversation's first session key, a channel that is closed on unlock.
	held sync.Map
}

// tryLock returns either the function that unlocks, or a channel to wait on.
func (l *conversationLocks) tryLock(home string) (unlock func(), unlocked <-chan struct{}) {
	done := make(chan struct{})
	if holder, isHeld := l.held.LoadOrStore(home, done); isHeld {
		return nil, holder.(chan struct{})
	}
	return func() {
		l.held.Delete(home)
		close(done)
	}, nil
}

func (l *conversationLocks) lock(ctx context.Context, home string) (unlock func(), err error) {
	for {
		unlock, unlocked := l.tryLock(home)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// ifIdle does the work unless a turn of the conversation is running.
func (l *conversationLocks) ifIdle(home string, work func() error) error {
	unlock, _ := l.tryLock(home)
	if unlock == nil {
		return nil
	}
	defer unlock()
	return work()
}
