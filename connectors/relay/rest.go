package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/text"
)

// errNotJSON is a 2xx answer that cannot be read. For a write it still means success.
var errNotJSON = errors.New("the answer is not JSON")

// call makes a REST request and, unless result is nil, decodes its answer.
func (a *Account) call(ctx context.Context, method, path string, body, result any) error {
	token, err := a.settings.Token.Reveal()
	if err != nil {
		return err
	}
	data, err := a.http.Do(ctx, wire.Request{Method: method, URL: a.restURL + path, Bearer: token, Body: body})
	if err != nil {
		return err
	}
	var verdict struct {
		OK    *bool     `json:"ok"`
		Error wire.Text `json:"error"`
	}
	if wire.Decode(data, &verdict) == nil && verdict.OK != nil && !*verdict.OK {
		return &wire.StatusError{Code: http.StatusUnprocessableEntity, Detail: text.Line(secret.Scrub(string(verdict.Error), token))}
	}
	if result != nil && wire.Decode(data, result) != nil {
		return errNotJSON
	}
	return nil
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

// threadPath is the path of a channel or, if the address names one, of a flow.
func threadPath(to address) string {
	if to.flowID == "" {
		return channelPath(to.channelID)
	}
	return channelPath(to.channelID) + "/flows/" + url.PathEscape(to.flowID)
}

// isAbsent reports whether a 404 says that there is nothing yet, rather than no such channel or route.
func isAbsent(err error) bool {
	e, _ := errors.AsType[*wire.StatusError](err)
	if e == nil || e.Code != http.StatusNotFound {
		return false
	}
	detail := strings.ToLower(e.Detail)
	return !strings.Contains(detail, "channel not found") && !strings.Contains(detail, "page not found") && !strings.Contains(detail, "<html")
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
	var memory Memory
	err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/memory", nil, &memory)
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
	return apiError(a.call(ctx, http.MethodPut, channelPath(channelID)+"/memory", struct {
		Content string `json:"content"`
	}{content}, nil))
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
	var list struct {
		Pins []Pin `json:"pins"`
	}
	err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/pins", nil, &list)
	if isAbsent(err) {
		return nil, nil
	}
	return list.Pins, apiError(err)
}

// Topic groups messages in a channel.
type Topic struct {
	ID           wire.Text `json:"id"`
	Name         wire.Text `json:"name"`
	MessageCount int32     `json:"messageCount"`
}

// Topics lists a channel's topics.
func (a *Account) Topics(ctx context.Context, channelID string) ([]Topic, error) {
	var list struct {
		Topics []Topic `json:"topics"`
	}
	err := a.call(ctx, http.MethodGet, channelPath(channelID)+"/topics", nil, &list)
	return list.Topics, apiError(err)
}

// CreateTopic adds a topic to a channel.
func (a *Account) CreateTopic(ctx context.Context, channelID, name string) (Topic, error) {
	var created struct {
		Topic Topic `json:"topic"`
	}
	err := a.call(ctx, http.MethodPost, channelPath(channelID)+"/topics", struct {
		Name string `json:"name"`
	}{name}, &created)
	return created.Topic, apiError(err)
}

// MoveMessages puts messages under a topic, and returns how many moved.
func (a *Account) MoveMessages(ctx context.Context, channelID, topicID string, messageIDs []string) (int32, error) {
	var moved struct {
		Updated *int32 `json:"updated"`
	}
	err := a.call(ctx, http.MethodPatch, channelPath(channelID)+"/messages/bulk-topic", struct {
		MessageIDs []string `json:"messageIds"`
		TopicID    string   `json:"topicId"`
	}{messageIDs, topicID}, &moved)
	// A relay that gives no count has moved them all.
	return *cmp.Or(moved.Updated, new(int32(len(messageIDs)))), apiError(err)
}

// Messages returns one page of a channel's listing.
func (a *Account) Messages(ctx context.Context, channelID string, q Query) (Page, error) {
	q.Limit = min(cmp.Or(q.Limit, 50), pageSize)
	page, err := a.page(ctx, channelPath(channelID), q)
	return page, apiError(err)
}

// RaiseAttention asks a channel's people to look.
func (a *Account) RaiseAttention(ctx context.Context, channelID, level, reason string) error {
	return apiError(a.call(ctx, http.MethodPost, channelPath(channelID)+"/attention", struct {
		Level  string `json:"level"`
		Reason string `json:"reason"`
	}{level, reason}, nil))
}
