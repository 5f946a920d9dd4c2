package relay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sideclaw/sideclaw/connectors/wire"
)

const (
	// pageSize is the most that a relay gives at once.
	pageSize = 200
	// maxListed is about how many messages of a thread are read at once. Older ones are skipped.
	maxListed = 20_000
	// maxListings is how many threads are read side by side. Each holds two pages at most.
	maxListings = 4
	// probeSize is enough that one wrongly dated message does not mislead a search.
	probeSize = 3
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
	Messages wire.List[Message] `json:"messages"`
	HasMore  bool               `json:"hasMore"`
}

// readPage also takes a bare array, of messages or of their frames.
func readPage(data []byte) Page {
	page := wire.Get[Page](data)
	if wire.Raw(data).Kind() == '[' {
		for _, f := range wire.Get[wire.List[frame]](data) {
			page.Messages = append(page.Messages, *cmp.Or(f.Message, &f.flat))
		}
		page.HasMore = len(page.Messages) >= pageSize
	}
	slices.SortStableFunc(page.Messages, func(a, b Message) int { return a.time().Compare(b.time()) })
	page.HasMore = page.HasMore && len(page.Messages) > 0
	return page
}

func (a *Account) page(ctx context.Context, thread string, q Query) (Page, error) {
	values := url.Values{
		"limit": {strconv.Itoa(q.Limit)}, "offset": {strconv.Itoa(q.Offset)}, "before": {q.Before}, "topicId": {q.TopicID},
	}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" || value[0] == "0" })
	data, err := a.call(ctx, http.MethodGet, thread+"/messages?"+values.Encode(), nil)
	return readPage(data), err
}

// listSince visits a thread's messages from a time on, oldest first, and reports whether it skipped the oldest.
// Some relays give the newest page first and page with "before"; others give the oldest first and page with "offset".
func (a *Account) listSince(
	ctx context.Context, slots *semaphore.Weighted, thread string, since time.Time, visit func(Message),
) (skipped bool, err error) {
	if err := slots.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer slots.Release(1)
	l := &listing{since: since, visit: visit, get: func(q Query) (Page, error) { return a.page(ctx, thread, q) }}
	first := l.page(Query{Limit: pageSize})
	switch {
	case first.HasMore && l.leadsOn(first, Query{Limit: 1, Before: first.Messages[0].id()}):
		skipped = l.readByBefore(first)
	case first.HasMore && l.leadsOn(first, Query{Limit: 1, Offset: len(first.Messages)}):
		skipped = l.readByOffset()
	default:
		l.visitAll(first)
	}
	return skipped, l.err
}

// listing is one reading of a thread. After an error, every page is empty and nothing is visited.
type listing struct {
	get   func(Query) (Page, error)
	since time.Time
	visit func(Message)
	err   error
}

func (l *listing) page(q Query) (page Page) {
	if l.err == nil {
		page, l.err = l.get(q)
	}
	return page
}

func (l *listing) visitAll(page Page) {
	for _, m := range page.Messages {
		if l.err == nil && (!m.time().Before(l.since) || m.time().IsZero()) {
			l.visit(m)
		}
	}
}

// leadsOn reports whether a query gives a message beyond the first page. A relay may ignore or refuse it.
func (l *listing) leadsOn(first Page, q Query) bool {
	next := l.page(q).Messages
	if !isTransient(l.err) {
		l.err = nil
	}
	if len(next) == 0 || q.Offset > 0 && next[0].time().Before(first.Messages[0].time()) {
		return false // offsets are searched only in a listing that is oldest first
	}
	return !slices.ContainsFunc(first.Messages, func(m Message) bool { return m.id() == next[0].id() })
}

// readByBefore walks back to the first page that matters, and fetches the others again on the way forward.
func (l *listing) readByBefore(newest Page) (skipped bool) {
	var ids []string
	page := newest
	for page.HasMore && !page.Messages[0].time().Before(l.since) {
		skipped = len(ids) == maxListed/pageSize
		if skipped {
			break
		}
		ids = append(ids, page.Messages[0].id())
		page = l.page(Query{Limit: pageSize, Before: page.Messages[0].id()})
	}
	for _, id := range slices.Backward(ids) {
		l.visitAll(l.page(Query{Limit: pageSize, Before: id}))
	}
	l.visitAll(newest)
	return skipped
}

func (l *listing) readByOffset() (skipped bool) {
	probe := func(offset int) []Message { return l.page(Query{Limit: probeSize, Offset: offset}).Messages }
	offset := searchOffset(func(offset int) bool {
		found := probe(offset)
		return len(found) == 0 || !found[0].time().Before(l.since)
	})
	skipped = len(probe(offset+maxListed+pageSize)) > 0
	if skipped {
		offset = searchOffset(func(offset int) bool { return len(probe(offset)) == 0 }) + pageSize - maxListed
	}
	for more := true; more && offset < maxOffset; {
		page := l.page(Query{Limit: pageSize, Offset: offset})
		l.visitAll(page)
		more, offset = page.HasMore, offset+len(page.Messages)
	}
	return skipped
}

// searchOffset returns an offset at most a page before the first that is reached.
// It doubles and bisects, so a long channel costs few requests.
func searchOffset(reached func(offset int) bool) int {
	low, high := 0, pageSize
	for high < maxOffset && !reached(high) {
		low, high = high, 2*high
	}
	return low + pageSize*sort.Search((high-low)/pageSize-1, func(n int) bool { return reached(low + (n+1)*pageSize) })
}

// memberships returns the ids of the channels that the agent is in.
func (a *Account) memberships(ctx context.Context) (ids []string, err error) {
	type record struct {
		ID string `json:"id"`
	}
	for len(ids) < maxChannels {
		path := fmt.Sprintf("/channels?memberId=%s&limit=%d&offset=%d", url.QueryEscape(a.agentID()), pageSize/2, len(ids))
		data, err := a.call(ctx, http.MethodGet, path, nil)
		channels := wire.Get[wire.List[record]](data, "channels")
		for _, c := range channels {
			ids = append(ids, c.ID)
		}
		if len(channels) < pageSize/2 {
			return ids, err
		}
	}
	return ids, nil
}
