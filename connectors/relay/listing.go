package relay

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

const (
	// pageSize is the most that a relay gives at once.
	pageSize = 200
	maxPages = 100
	// maxOffset bounds the search for a place in an oldest-first listing.
	maxOffset = 1 << 26
)

// Query selects one page of messages.
type Query struct {
	TopicID, Before string
	Limit, Offset   int
}

// Page is one page of messages, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	HasMore  bool      `json:"hasMore"`
}

// UnmarshalJSON also takes a bare array, of messages or of their frames.
func (p *Page) UnmarshalJSON(data []byte) error {
	if wire.Raw(data).Kind() != '[' {
		type plain Page
		return wire.Decode(data, (*plain)(p))
	}
	var frames []frame
	err := wire.Decode(data, &frames)
	for _, f := range frames {
		m := f.post()
		if f.Type == "" && f.Message == nil {
			m = f.flat // a whole message, not a flat frame
		}
		p.Messages = append(p.Messages, m)
	}
	p.HasMore = len(frames) >= pageSize
	return err
}

func byTime(a, b Message) int { return a.time().Compare(b.time()) }

func (a *Account) page(ctx context.Context, thread string, q Query) (Page, error) {
	values := url.Values{"limit": {strconv.Itoa(q.Limit)}, "offset": {strconv.Itoa(q.Offset)}, "before": {q.Before}, "topicId": {q.TopicID}}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" || value[0] == "0" })
	var page Page
	err := a.call(ctx, http.MethodGet, thread+"/messages?"+values.Encode(), nil, &page)
	slices.SortStableFunc(page.Messages, byTime)
	return page, err
}

// listSince returns a thread's messages from a time on, oldest first. Some
// relays give the newest page first and page with "before"; others give the
// oldest first and page with "offset".
func (a *Account) listSince(ctx context.Context, thread string, since time.Time) ([]Message, error) {
	var found []Message
	seen := map[string]bool{}
	fetch := func(q Query) (page Page, fresh bool, err error) {
		page, err = a.page(ctx, thread, q)
		for _, m := range page.Messages {
			if !seen[m.id()] {
				seen[m.id()], fresh = true, true
				if !m.time().Before(since) || m.time().IsZero() {
					found = append(found, m)
				}
			}
		}
		return page, fresh, err
	}
	page, fresh, err := fetch(Query{Limit: pageSize})
	if err != nil || !fresh || !page.HasMore {
		return found, err
	}
	first, backwards := page, false
	for range maxPages {
		q := Query{Limit: pageSize, Before: page.Messages[0].id()}
		if page.Messages[0].time().Before(since) {
			q.Limit = 1 // far enough; this only asks which way the relay pages
		}
		if page, fresh, err = fetch(q); err != nil || !fresh {
			break
		}
		if backwards = true; !page.HasMore || page.Messages[0].time().Before(since) {
			break
		}
	}
	if !backwards && !isTransient(err) {
		offset := len(first.Messages)
		if err = nil; first.Messages[offset-1].time().Before(since) {
			offset, err = a.offsetOf(ctx, thread, since, offset)
		}
		for pages := 0; err == nil && pages < maxPages; pages++ {
			if page, fresh, err = fetch(Query{Limit: pageSize, Offset: offset}); !fresh || !page.HasMore {
				break
			}
			offset += len(page.Messages)
		}
	}
	slices.SortStableFunc(found, byTime)
	return found, err
}

// offsetOf finds, to within a page, where an oldest-first listing reaches a time.
// It doubles and bisects, so a long channel costs few requests.
func (a *Account) offsetOf(ctx context.Context, thread string, since time.Time, low int) (offset int, err error) {
	reached := func(offset int) bool {
		if err != nil {
			return true
		}
		var page Page
		page, err = a.page(ctx, thread, Query{Limit: 1, Offset: offset})
		return len(page.Messages) == 0 || !page.Messages[0].time().Before(since)
	}
	high := 2 * low
	for ; high < maxOffset && !reached(high); high *= 2 {
		low = high
	}
	steps := sort.Search((high-low)/pageSize, func(step int) bool { return reached(low + (step+1)*pageSize) })
	return low + steps*pageSize, err
}

// memberships returns the ids of the channels that the agent is in.
func (a *Account) memberships(ctx context.Context) (ids []string, err error) {
	for len(ids) < maxChannels {
		var page struct {
			Channels []struct {
				ID string `json:"id"`
			} `json:"channels"`
		}
		err = a.call(ctx, http.MethodGet, fmt.Sprintf("/channels?memberId=%s&limit=%d&offset=%d", url.QueryEscape(a.identity()), pageSize/2, len(ids)), nil, &page)
		for _, c := range page.Channels {
			ids = append(ids, c.ID)
		}
		if len(page.Channels) < pageSize/2 {
			break
		}
	}
	return ids, err
}
