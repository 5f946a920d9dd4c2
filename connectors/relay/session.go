package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/text"
)

func (a *Account) session(ctx context.Context, attempt *link.Attempt) error {
	token, err := a.settings.Token.Reveal()
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	_ = a.learnUUID(ctx) // the name does as well
	dialed := time.Now()
	path := "/ws/agent/" + url.PathEscape(a.agentID()) + "?token=" + url.QueryEscape(token)
	conn, header, err := attempt.Dial(ctx, a.settings.URL+path)
	if err != nil {
		return a.explain(err)
	}
	defer a.http.DropIdle()
	a.noteClock(header)
	// A refusal comes as a close after the upgrade, so only a frame or a pong proves the token.
	accepted := sync.OnceFunc(func() {
		resumed := a.recordLogin(&login{token: token, hangUp: hangUp}, dialed)
		if !resumed {
			_ = a.inbox.Flush(ctx) // a crash right now must not make the next start a first one
		}
		attempt.Go(func() {
			if resumed {
				a.findChannels(ctx)
			}
			for link.Sleep(ctx, checkpointEvery) {
				a.checkpoint(ctx, conn)
			}
		})
		attempt.Up()
	})
	attempt.Go(func() {
		if conn.Confirm(ctx) == nil {
			accepted()
		}
	})
	for {
		in, data, err := link.Next[frame](conn)
		if err != nil {
			return a.explain(err)
		}
		if in.Type != "error" {
			accepted()
			in.size, in.arrived = len(data), time.Now()
			a.handle(conn, in)
		}
	}
}

// explain gives the failures that a person can fix their remedy.
func (a *Account) explain(err error) error {
	refusal := func(wait time.Duration, code, message, remedy string) error {
		return &link.Refusal{Wait: wait, Problem: a.problem(code, message, remedy)}
	}
	switch cmp.Or(link.CloseCode(err), wire.StatusOf(err)) {
	case 4001, http.StatusUnauthorized, http.StatusForbidden:
		return refusal(time.Minute, "relay_bad_token", "the relay refused the token",
			"Set ARP_TOKEN, or the account's token, to this agent's current one.")
	case 4002, http.StatusNotFound:
		return refusal(time.Minute, "relay_unknown_agent", "the relay does not know the agent "+a.settings.AgentID,
			"Check ARP_AGENT_ID and ARP_RELAY_URL, or the account's agentId and relayUrl.")
	case 4003:
		// Dialling at once would make the two clients evict each other for ever.
		return refusal(5*time.Minute, "relay_displaced", "another client has connected as "+a.settings.AgentID,
			"Stop the other client, such as the ARP plugin or a second sideclaw. sideclaw tries again in five minutes, or when restarted.")
	}
	if link.CloseCode(err) != 0 {
		token, _ := a.settings.Token.Reveal()
		return errors.New(text.Line(secret.Scrub(err.Error(), token)))
	}
	return err
}

func (a *Account) handle(conn *link.Conn, in frame) {
	if in.Type == "heartbeat" {
		_ = conn.Send([]byte(`{"type":"heartbeat_ack"}`))
		return
	}
	channelID, ok := in.channelID()
	if !ok {
		a.log.Warn("skipped a frame whose channel cannot be told", "type", text.Line(in.Type))
		return
	}
	if !a.Allows(channelID) {
		return
	}
	if in.Type == "summary_request" {
		_ = conn.Send(summarize(in))
		return
	}
	if handle := handlers[in.Type]; handle != nil {
		if c := a.channel(channelID); c != nil {
			c.receive(in, handle)
		}
	}
}

var handlers = map[string]func(*channel, frame){
	"channel_message":      (*channel).onMessageLocked,
	"mention_notification": (*channel).onNoticeLocked,
	"turn_notification":    (*channel).onTurnLocked,
	"synthesis_request":    (*channel).onTurnLocked,
}
