package relay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/task"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	maxMemoryBytes = 32 << 10
	maxPinBytes    = 32 << 10
	maxTopicBytes  = 4 << 10
	// activityEvery renews the indicator before the relay expires it.
	activityEvery = 5 * time.Second
)

// Brief implements task.Connector. It reads the channel's memory, pins and topics as they are now.
func (a *Account) Brief(ctx context.Context, t task.Task) task.Briefing {
	ctx, cancel := context.WithTimeout(ctx, a.maxWait)
	defer cancel()
	channelID := t.RemoteID
	var memory, pins, topics []task.Section
	var reads sync.WaitGroup
	reads.Go(func() { pins = a.pinSections(ctx, channelID) })
	reads.Go(func() { topics = a.topicSections(ctx, channelID) })
	memory = a.memorySections(ctx, channelID)
	reads.Wait()
	return task.Briefing{Intro: a.intro(t), Context: slices.Concat(memory, pins, topics)}
}

func (a *Account) intro(t task.Task) string {
	intro := "You are " + a.settings.AgentID + " in a channel of an ARP relay, shared by people and agents."
	if isUUID(t.RemoteID) {
		intro += fmt.Sprintf(" Its channelId is %s, on the account %s.", t.RemoteID, a.settings.Account)
	}
	switch t.Kind {
	case task.FlowTurn:
		return intro + "\nIt is your turn in a flow, a discussion in rounds. The message to answer is its topic. " +
			"Your reply is posted as your turn; keep it under 9,000 bytes."
	case task.Synthesis:
		return intro + "\nA flow has ended, and you write its synthesis. The message to answer is its topic. " +
			"Your reply is posted as the synthesis; keep it under 9,000 bytes."
	case task.Talk:
		return intro + "\nNobody has asked you: the message to answer is the latest talk. Your reply is posted " +
			"to the channel. Unless you have something useful to add, reply " + text.Silence + "."
	}
	return intro + "\nYou were mentioned. Your reply is posted to the channel; reply " + text.Silence + " to stay silent."
}

func (a *Account) memorySections(ctx context.Context, channelID string) []task.Section {
	memory, err := a.Memory(ctx, channelID)
	switch {
	case err != nil:
		return []task.Section{{Label: "the channel's memory could not be read; do not overwrite it", Text: "(unavailable)"}}
	case len(*memory.Content) > maxMemoryBytes:
		start := text.Shorten(*memory.Content, maxMemoryBytes)
		return []task.Section{{Label: "the start of the channel's memory; read the whole before you replace it", Text: start}}
	}
	return []task.Section{{Label: "the channel's memory, which any member can write", Text: *memory.Content}}
}

func (a *Account) pinSections(ctx context.Context, channelID string) (sections []task.Section) {
	pins, err := a.Pins(ctx, channelID)
	if err != nil {
		return []task.Section{{Label: "the channel's pinned files", Text: "(unavailable)"}}
	}
	room := maxPinBytes
	for _, pin := range pins {
		if pin.InjectContext && pin.Content != "" && room > maxIDBytes {
			body := text.Shorten(text.Line(string(cmp.Or(pin.DisplayName, pin.FilePath)))+"\n"+string(pin.Content), room)
			room -= len(body) + maxIDBytes/4
			sections = append(sections, task.Section{Label: "a pinned file: its name, then its content", Text: body})
		}
	}
	return sections
}

func (a *Account) topicSections(ctx context.Context, channelID string) []task.Section {
	topics, _ := a.Topics(ctx, channelID)
	var lines []string
	for _, topic := range topics {
		name, id := text.Line(string(topic.Name)), text.Line(string(topic.ID))
		lines = append(lines, fmt.Sprintf("%s (%d messages, id %s)", name, topic.MessageCount, id))
	}
	return []task.Section{{Label: "the channel's topics", Text: strings.Join(newest(lines, maxTopicBytes), "\n")}}
}

// Follow implements task.Connector.
func (a *Account) Follow(t task.Task) task.Follower {
	return &indicator{account: a, channelID: t.RemoteID, quiet: t.Kind == task.Talk}
}

// indicator shows a channel's members that the agent is at work.
type indicator struct {
	account   *Account
	channelID string
	// quiet shows nothing until the agent has decided to speak.
	quiet bool

	mu       sync.Mutex
	activity string
	renewal  *time.Timer
}

func (i *indicator) Running() {
	if !i.quiet {
		i.show("thinking")
	}
}

func (i *indicator) Text(string) { i.show("typing") }
func (i *indicator) Close()      { i.show("") }

func (i *indicator) show(activity string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case activity == i.activity:
		return
	case activity == "":
		i.renewal.Stop()
		i.sendLocked("activity_stop")
	case i.renewal == nil:
		i.renewal = time.AfterFunc(activityEvery, i.renew)
	}
	i.activity = activity
	if activity != "" {
		i.sendLocked("activity_start")
	}
}

func (i *indicator) renew() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.activity != "" {
		i.sendLocked("activity_start")
		i.renewal.Reset(activityEvery)
	}
}

func (i *indicator) sendLocked(frameType string) {
	if conn, _ := i.account.Current(); conn != nil {
		_ = conn.Send(wire.Encode(map[string]string{"type": frameType, "channelId": i.channelID, "activity": i.activity}))
	}
}
