// Package thirdnetwork shows what a new network takes. This file is all that the product would get, apart from one
// entry in connectors.Networks: the description and the connector of "pager", a made-up protocol of lines over HTTP.
package thirdnetwork

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/task"
)

type settings struct {
	URL   string
	Token secret.Secret
}

var pagerNetwork = &config.Network{
	Kind: "pager", Key: "pager", Title: "Pager service", Invitation: "Join a pager service?", Credential: "token",
	Define: func(string) config.Definition {
		s := &settings{}
		return config.Definition{
			Table: []config.Setting{
				{Key: "url", Variable: "PAGER_URL", Value: config.Parsed(&s.URL, config.ParseNetworkURL),
					Required: true, Doc: "The service's URL", Ask: config.Question{Text: "The pager's URL"}},
				{Key: "token", Variable: "PAGER_TOKEN", Value: config.Secret(&s.Token, config.ParseLine),
					Required: true, Doc: "The agent's token", Ask: config.Question{Text: "The pager's token"}},
			},
			Settings: s,
			Connect:  func(*slog.Logger) task.Connector { return &pager{settings: *s, changed: make(chan struct{})} },
		}
	},
}

// pager reads lines of "id sender text" from GET /pages, and answers with PUT /pages/id.
type pager struct {
	settings settings

	mu      sync.Mutex
	up      bool
	dials   int
	changed chan struct{}
}

func (p *pager) Info() task.Info  { return task.Info{Name: "pager", Title: "Pager", Agent: "beeper"} }
func (p *pager) Identity() string { return p.settings.URL }

func (p *pager) Trust(task.Task) (task.Trust, error) { return task.Guest, nil }
func (p *pager) Follow(task.Task) task.Follower      { return noProgress{} }

func (p *pager) Brief(context.Context, task.Task) task.Briefing {
	return task.Briefing{Intro: "Someone has paged you."}
}

func (p *pager) State() task.LinkState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return task.LinkState{Name: "pager", Up: p.up, Dials: p.dials}
}

func (p *pager) Reachable() (bool, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.up, p.changed
}

func (p *pager) setUp(up bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if up {
		p.dials++
	}
	p.up = up
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *pager) Probe(ctx context.Context) error {
	body, err := p.call(ctx, http.MethodGet, "/me", "")
	if err != nil {
		return err
	}
	return body.Close()
}

func (p *pager) Run(ctx context.Context, inbox task.Inbox) {
	for link.Sleep(ctx, 10*time.Millisecond) {
		if body, err := p.call(ctx, http.MethodGet, "/pages", ""); err == nil {
			p.setUp(true)
			p.read(body, inbox)
			_ = body.Close()
			p.setUp(false)
		}
	}
}

// read ends at a page that is not accepted. The service repeats all unanswered ones on the next connection.
func (p *pager) read(body io.Reader, inbox task.Inbox) {
	for lines := bufio.NewScanner(body); lines.Scan(); {
		id, rest, _ := strings.Cut(lines.Text(), " ")
		sender, text, _ := strings.Cut(rest, " ")
		_, _, err := inbox.Accept(task.Task{
			Kind: task.Mention, Network: "pager", Identity: p.Identity(), Key: "pager:" + id, RemoteID: id, Lane: id,
			Peer: sender, Sender: "pager:" + sender, Conversation: "pager-" + sender, Trust: task.Guest,
			Input: task.Input{Text: text},
		})
		if err != nil {
			return
		}
	}
}

func (p *pager) Deliver(ctx context.Context, attempt task.Attempt) task.Receipt {
	answer := attempt.Answer
	if attempt.State != task.Completed {
		answer = attempt.Apology()
	}
	body, err := p.call(ctx, http.MethodPut, "/pages/"+attempt.RemoteID, answer)
	if err != nil {
		return task.Receipt{Delivery: task.Pending, Err: err}
	}
	_ = body.Close()
	return task.Receipt{Delivery: task.Delivered, Sent: true}
}

func (p *pager) call(ctx context.Context, method, path, text string) (io.ReadCloser, error) {
	token, err := p.settings.Token.Reveal()
	if err != nil {
		return nil, err
	}
	url := "http" + strings.TrimPrefix(p.settings.URL, "ws") + path
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return nil, &link.Refusal{Problem: fault.Problem{
			Code: "pager_bad_token", Message: "the pager refused the token", Remedy: "Run `sideclaw init`.",
		}}
	}
	return nil, fmt.Errorf("the pager answered %s", response.Status)
}

type noProgress struct{}

func (noProgress) Running()    {}
func (noProgress) Text(string) {}
func (noProgress) Close()      {}
