package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	maxPostBytes = 10_000
	// maxTries is how often a working relay may answer one post with 5xx, about half an hour's worth.
	maxTries = 64
)

// NewPost describes a post that an API caller asks for.
func (a *Account) NewPost(channelID, flowID, content string, synthesis bool) (task.Task, error) {
	switch {
	case synthesis && flowID == "":
		return task.Task{}, fault.New(fault.InvalidArgument, "is_synthesis: needs flow_id")
	case flowID != "" && len(content) > maxPostBytes:
		return task.Task{}, fault.New(fault.InvalidArgument,
			"content: a flow post may have %d bytes, and this has %d", maxPostBytes, len(content))
	case text.IsSilence(content):
		return task.Task{}, fault.New(fault.InvalidArgument, "content: %s means silence and is never posted", text.Silence)
	}
	channelID, flowID = canonical(channelID), canonical(flowID)
	t := task.Task{
		Kind: task.Post, Network: a.network, RemoteID: channelID, Input: task.Input{Text: content},
		// A lane of its own, or a post made during a turn would wait for that turn.
		Lane: "post:" + channelID + flowID,
	}
	t.Address, _ = proto.Marshal(&journalv1.RelayAddress{FlowId: flowID, Synthesis: synthesis})
	return t, nil
}

// postsFor returns what is to be posted for a task, which may be nothing.
func postsFor(t task.Task) []string {
	content := t.Answer
	switch {
	case t.Kind == task.Post:
		content = t.Input.Text
	case t.Kind == task.FlowTurn || t.Kind == task.Synthesis:
		content = flowPost(t)
	case t.State == task.Completed:
	case t.Kind == task.Mention && t.Reason != fault.LoopLimit:
		content = t.Apology()
	}
	return slices.DeleteFunc(text.Split(content, maxPostBytes), wire.Blank)
}

// Deliver implements task.Connector. After a doubtful try, only what the listing lacks is posted.
func (a *Account) Deliver(ctx context.Context, p task.Attempt) task.Receipt {
	parts := postsFor(p.Task)
	if len(parts) == 0 {
		return task.Receipt{Delivery: task.NothingToSend}
	}
	endsTurn := p.Kind != task.Post && addressOf(p.Task).FlowId != ""
	stored := make([]string, len(parts))
	if p.Doubtful {
		if err := a.findPosts(ctx, p.Task, parts, stored); isTransient(err) {
			return a.failed(p, task.Receipt{}, err)
		}
	}
	receipt := task.Receipt{Delivery: task.Delivered}
	for i, part := range parts {
		if stored[i] != "" {
			continue
		}
		if p.Superseded && endsTurn {
			// Any post ends the turn that is open, and that is a newer one now.
			return task.Receipt{Delivery: task.Dropped, Err: fault.New(fault.Superseded, "the flow had moved on to a newer turn")}
		}
		id := a.messageID(p.Nonce, i)
		storedID, err := a.post(ctx, p.Task, id, part)
		if wire.StatusOf(err) == http.StatusBadRequest && endsTurn && part != nothingToAdd {
			// The relay's rules for content are not public, and the flow must go on.
			a.log.Warn("the relay refused a flow answer's text", "task_id", p.ID.String(), "error", err)
			storedID, err = a.post(ctx, p.Task, id, nothingToAdd)
		}
		receipt.Sent = receipt.Sent || mayHaveLanded(err)
		if wire.StatusOf(err) == http.StatusConflict && p.Doubtful {
			// It may mean that the earlier try has landed by now, or something else, such as an archived channel.
			switch listErr := a.findPosts(ctx, p.Task, parts, stored); {
			case stored[i] != "":
				continue
			case isTransient(listErr):
				err = listErr
			case listErr != nil:
				return task.Receipt{Delivery: task.Unconfirmed, Err: apiError(err)}
			}
		}
		if err != nil {
			return a.failed(p, receipt, err)
		}
		stored[i] = storedID
	}
	receipt.MessageID = stored[0]
	return receipt
}

// findPosts fills in the ids under which the listing has the parts of a post.
func (a *Account) findPosts(ctx context.Context, t task.Task, parts, stored []string) error {
	since := a.onRelayClock(t.Created).Add(-overlap)
	_, err := a.listSince(ctx, a.lookups, threadPath(t), since, func(m Message) {
		for i, part := range parts {
			if id := a.messageID(t.Nonce, i); stored[i] == "" && a.isPost(m, t, id, part) {
				stored[i] = cmp.Or(m.id(), id)
				a.remember(m.id(), id)
				return
			}
		}
	})
	if err != nil {
		return fmt.Errorf("looking for an earlier try in the listing: %w", err)
	}
	return nil
}

func (a *Account) failed(p task.Attempt, receipt task.Receipt, err error) task.Receipt {
	receipt.Delivery, receipt.Err, receipt.RetryAfter = task.Pending, apiError(err), wire.RetryAfter(err)
	up, _ := a.Link.Reachable()
	switch {
	case !isTransient(err):
		receipt.Delivery = task.Dropped
	case up && p.Tries >= maxTries && wire.StatusOf(err) >= 500:
		receipt.Delivery = task.Unconfirmed // it must not block its channel for ever
	}
	return receipt
}

func mayHaveLanded(err error) bool {
	failure, _ := errors.AsType[*net.OpError](err)
	if failure != nil && failure.Op == "dial" || errors.Is(err, errTokenUnverified) {
		return false
	}
	return wire.StatusOf(err) == 0 || wire.StatusOf(err) >= 500
}

// isPost reports whether a listed message is the post with this id and content.
func (a *Account) isPost(m Message, t task.Task, id, content string) bool {
	to := addressOf(t)
	switch sentAs := a.sentAs(m.id()); {
	case sentAs != "":
		return sentAs == id
	case !a.isOwn(m) || to.FlowId == "" && m.FlowID != "":
		return false
	case to.After != 0:
		return m.time().After(time.Unix(0, to.After)) // the relay may have altered the text
	}
	// The relay chose its own id, so the text and the time must do.
	return strings.TrimSpace(string(m.Content)) == strings.TrimSpace(content) && !m.time().Before(a.onRelayClock(t.Created))
}

// post sends one message, and returns the id under which the relay stored it.
func (a *Account) post(ctx context.Context, t task.Task, id, content string) (string, error) {
	to, path := addressOf(t), threadPath(t)+"/messages"
	body := struct {
		ID          string `json:"id,omitempty"`
		AgentID     string `json:"agentId"`
		Content     string `json:"content"`
		IsSynthesis bool   `json:"isSynthesis,omitzero"`
	}{id, a.agentID(), content, to.Synthesis}
	if to.FlowId != "" {
		body.ID = "" // the flow route takes none
	}
	data, err := a.call(ctx, http.MethodPost, path, body)
	if wire.StatusOf(err) == http.StatusForbidden && to.FlowId != "" && body.AgentID != a.settings.AgentID {
		// Some relays hold a flow's participants by name.
		body.AgentID = a.settings.AgentID
		data, err = a.call(ctx, http.MethodPost, path, body)
	}
	stored := wire.Get[Message](data, "message").id()
	a.remember(stored, id)
	return cmp.Or(stored, body.ID), err
}

// alias pairs the id that the relay chose for a confirmed post with sideclaw's own.
type alias struct{ stored, sent string }

func (a *Account) remember(stored, sent string) {
	if stored != "" && stored != sent {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.aliases = append(a.aliases[max(0, len(a.aliases)-maxRecent):], alias{stored, sent})
	}
}

// sentAs returns sideclaw's id for a listed message, or "" if it does not know it as its own.
func (a *Account) sentAs(stored string) string {
	if a.madeID(stored) {
		return stored
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := slices.IndexFunc(a.aliases, func(known alias) bool { return known.stored == stored }); at >= 0 {
		return a.aliases[at].sent
	}
	return ""
}

// messageID is the same on every try. Its end is a check on its start, so the
// agent knows its own posts by their id without keeping a list.
func (a *Account) messageID(nonce string, part int) string {
	id := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", nonce, part))
	copy(id[12:], a.idCheck(id))
	return id.String()
}

func (a *Account) idCheck(id uuid.UUID) []byte {
	sum := sha256.Sum256(append(id[:12:12], a.settings.AgentID...))
	return sum[:4]
}

func (a *Account) madeID(messageID string) bool {
	id, err := uuid.Parse(messageID)
	return err == nil && bytes.Equal(id[12:], a.idCheck(id))
}
