package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/connectors/wire"
	journalv1 "github.com/sideclaw/sideclaw/gen/sideclaw/journal/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

// errNotJSON is a 2xx answer to a read that cannot be used. For a write, any 2xx means success.
var errNotJSON = errors.New("the answer is not JSON")

// call makes a REST request, and returns its answer.
func (a *Account) call(ctx context.Context, method, path string, body any) ([]byte, error) {
	token, err := a.settings.Token.Reveal()
	if err == nil && method != http.MethodGet {
		err = a.verify(token)
	}
	if err != nil {
		return nil, err
	}
	base := "http" + strings.TrimPrefix(a.settings.URL, "ws")
	data, err := a.http.Do(ctx, wire.Request{Method: method, URL: base + path, Bearer: token, Body: body})
	if ok := wire.Get[wire.Raw](data, "ok"); string(ok) == "false" {
		detail := secret.Scrub(string(wire.Get[wire.Text](data, "error")), token)
		return nil, &wire.StatusError{Code: http.StatusUnprocessableEntity, Detail: text.Line(detail)}
	}
	if err == nil && method == http.MethodGet && wire.Decode(data, &struct{}{}) != nil {
		return nil, errNotJSON
	}
	return data, err
}

// isTransient reports whether a failed request may work later. A refused token may be rotated.
func isTransient(err error) bool {
	switch status := wire.StatusOf(err); status {
	case 0:
		return err != nil && !errors.Is(err, errNotJSON) && !errors.Is(err, wire.ErrTooLarge)
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		return status >= 500 && status != http.StatusNotImplemented
	}
}

func isDenied(err error) bool {
	return wire.StatusOf(err) == http.StatusForbidden || wire.StatusOf(err) == http.StatusNotFound
}

// apiError is a failed request as API callers see it.
func apiError(err error) error {
	switch status := wire.StatusOf(err); {
	case err == nil:
		return nil
	case status == 0 || status >= 500 || status == http.StatusTooManyRequests:
		return fault.New(fault.RelayUnavailable, "the relay did not answer properly: %v", err)
	}
	return fault.New(fault.RelayRefused, "the relay refused the request: %v", err)
}

func channelPath(channelID string) string { return "/channels/" + url.PathEscape(channelID) }

func addressOf(t task.Task) *journalv1.RelayAddress {
	to := &journalv1.RelayAddress{}
	_ = proto.Unmarshal(t.Address, to) // the journal checks what it gives back
	return to
}

// threadPath is the path of a task's channel or, if its address names one, of its flow.
func threadPath(t task.Task) string {
	if flowID := addressOf(t).FlowId; flowID != "" {
		return channelPath(t.RemoteID) + "/flows/" + url.PathEscape(flowID)
	}
	return channelPath(t.RemoteID)
}

// isAbsent reports whether a 404 says that there is nothing yet, rather than no such channel or route.
func isAbsent(err error) bool {
	e, _ := errors.AsType[*wire.StatusError](err)
	if e == nil || e.Code != http.StatusNotFound {
		return false
	}
	detail := strings.ToLower(e.Detail)
	return !strings.Contains(detail, "channel not found") && !strings.Contains(detail, "page not found") &&
		!strings.Contains(detail, "<html")
}

// Memory is a channel's shared text.
type Memory struct {
	Content   *string   `json:"content"`
	OK        bool      `json:"ok"`
	UpdatedAt wire.Text `json:"updatedAt"`
	UpdatedBy wire.Text `json:"updatedBy"`
}

// Memory reads a channel's memory. Its Content is never nil without an error.
func (a *Account) Memory(ctx context.Context, channelID string) (Memory, error) {
	data, err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/memory", nil)
	memory := wire.Get[Memory](data)
	switch {
	case isAbsent(err), err == nil && memory.Content == nil && memory.OK:
		return Memory{Content: new("")}, nil
	case err == nil && memory.Content == nil:
		err = errors.New("the answer has no content")
	}
	return memory, apiError(err)
}

// SetMemory replaces a channel's memory.
func (a *Account) SetMemory(ctx context.Context, channelID, content string) error {
	_, err := a.call(ctx, http.MethodPut, channelPath(channelID)+"/memory", map[string]string{"content": content})
	return apiError(err)
}

// Pin is a file pinned to a channel.
type Pin struct {
	ID            wire.Text `json:"id"`
	DisplayName   wire.Text `json:"displayName"`
	RepoURL       wire.Text `json:"repoUrl"`
	FilePath      wire.Text `json:"filePath"`
	Branch        wire.Text `json:"branch"`
	Content       wire.Text `json:"cachedContent"`
	InjectContext bool      `json:"injectContext"`
}

// Pins lists a channel's pins.
func (a *Account) Pins(ctx context.Context, channelID string) ([]Pin, error) {
	data, err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/pins", nil)
	if isAbsent(err) {
		return nil, nil
	}
	return wire.Get[wire.List[Pin]](data, "pins"), apiError(err)
}

// Topic groups messages in a channel.
type Topic struct {
	ID           wire.Text `json:"id"`
	Name         wire.Text `json:"name"`
	MessageCount int32     `json:"messageCount"`
}

// Topics lists a channel's topics.
func (a *Account) Topics(ctx context.Context, channelID string) ([]Topic, error) {
	data, err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/topics", nil)
	return wire.Get[wire.List[Topic]](data, "topics"), apiError(err)
}

// CreateTopic adds a topic to a channel.
func (a *Account) CreateTopic(ctx context.Context, channelID, name string) (Topic, error) {
	data, err := a.call(ctx, http.MethodPost, channelPath(channelID)+"/topics", map[string]string{"name": name})
	return wire.Get[Topic](data, "topic"), apiError(err)
}

// MoveMessages puts messages under a topic, and returns how many moved.
func (a *Account) MoveMessages(ctx context.Context, channelID, topicID string, messageIDs []string) (int32, error) {
	data, err := a.call(ctx, http.MethodPatch, channelPath(channelID)+"/messages/bulk-topic", struct {
		MessageIDs []string `json:"messageIds"`
		TopicID    string   `json:"topicId"`
	}{messageIDs, topicID})
	// A relay that gives no count has moved them all.
	return *cmp.Or(wire.Get[*int32](data, "updated"), new(int32(len(messageIDs)))), apiError(err)
}

// Messages returns one page of a channel's listing.
func (a *Account) Messages(ctx context.Context, channelID string, q Query) (Page, error) {
	q.Limit = min(cmp.Or(q.Limit, 50), pageSize)
	page, err := a.page(ctx, channelPath(channelID), q)
	return page, apiError(err)
}

// RaiseAttention asks a channel's people to look.
func (a *Account) RaiseAttention(ctx context.Context, channelID, level, reason string) error {
	body := map[string]string{"level": level, "reason": reason}
	_, err := a.call(ctx, http.MethodPost, channelPath(channelID)+"/attention", body)
	return apiError(err)
}
