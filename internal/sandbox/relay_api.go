package sandbox

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const maxPostBytes = 10_000

// relayReply is any REST answer.
type relayReply struct {
	OK       bool           `json:"ok"`
	Error    string         `json:"error,omitempty"`
	Message  *Message       `json:"message,omitempty"`
	Messages []Message      `json:"messages,omitzero"`
	HasMore  *bool          `json:"hasMore,omitempty"`
	Pins     []Pin          `json:"pins,omitzero"`
	Topics   []Topic        `json:"topics,omitzero"`
	NewTopic *Topic         `json:"topic,omitempty"`
	Updated  *int           `json:"updated,omitempty"`
	Channels []channelEntry `json:"channels,omitzero"`
	Agent    *agentRecord   `json:"agent,omitempty"`
	*agentRecord
	*channelMemory
	flowTurn *flowTurn // stands alone, because its "topic" is a string
}

type agentRecord struct {
	Name string `json:"agentId"`
	UUID string `json:"agentUuid"`
}

type channelEntry struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Members []string `json:"members"`
}

// relayCall is an authorised request. Its handler runs under the relay's mutex.
type relayCall struct {
	*http.Request
	relay   *Relay
	query   url.Values
	body    []byte
	agent   *relayMember
	channel *Channel
	flow    *Flow
}

type relayHandler func(*relayCall) (status int, reply relayReply)

func refuse(status int, reason string) (int, relayReply) { return status, relayReply{Error: reason} }

func (r *Relay) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ws/agent/{agent}", r.accept)
	for pattern, handler := range map[string]relayHandler{
		"GET /agents/{agent}":                            getAgent,
		"GET /channels":                                  listChannels,
		"GET /channels/{channel}/messages":               listMessages,
		"POST /channels/{channel}/messages":              postMessage,
		"PATCH /channels/{channel}/messages/bulk-topic":  moveMessages,
		"GET /channels/{channel}/memory":                 getMemory,
		"PUT /channels/{channel}/memory":                 putMemory,
		"GET /channels/{channel}/pins":                   listPins,
		"GET /channels/{channel}/topics":                 listTopics,
		"POST /channels/{channel}/topics":                createTopic,
		"POST /channels/{channel}/attention":             raiseAttention,
		"GET /channels/{channel}/flows/{flow}/messages":  listFlowMessages,
		"POST /channels/{channel}/flows/{flow}/messages": postFlowMessage,
		"GET /channels/{channel}/flows/{flow}/turn":      getFlowTurn,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) { r.serve(w, req, handler) })
	}
	return mux
}

func (r *Relay) serve(w http.ResponseWriter, req *http.Request, handler relayHandler) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		writeJSON(w, http.StatusBadRequest, relayReply{Error: "unreadable body"})
		return
	}
	r.mu.Lock()
	status, reply := r.authorize(&relayCall{Request: req, relay: r, query: req.URL.Query(), body: body}, handler)
	onMessage := r.opts.OnMessage
	r.mu.Unlock()
	if reply.Message != nil && onMessage != nil {
		onMessage(*reply.Message)
	}
	if reply.flowTurn != nil {
		writeJSON(w, status, reply.flowTurn)
		return
	}
	reply.OK = reply.Error == ""
	writeJSON(w, status, reply)
}

func (r *Relay) authorize(c *relayCall, next relayHandler) (int, relayReply) {
	if c.agent = r.tokens[bearer(c.Request)]; c.agent == nil {
		return refuse(http.StatusUnauthorized, "invalid token")
	}
	if id := c.PathValue("channel"); id != "" {
		switch c.channel = r.channels[id]; {
		case uuid.Validate(id) != nil:
			return refuse(http.StatusBadRequest, "invalid channel ID")
		case c.channel == nil || !slices.Contains(c.channel.members, c.agent):
			return refuse(http.StatusForbidden, "not a member of this channel")
		}
	}
	if id := c.PathValue("flow"); id != "" {
		switch c.flow = c.channel.flows[id]; {
		case uuid.Validate(id) != nil:
			return refuse(http.StatusBadRequest, "invalid flow ID")
		case c.flow == nil:
			return refuse(http.StatusNotFound, "flow not found")
		}
	}
	return next(c)
}

func (c *relayCall) decode(into any) bool { return json.Unmarshal(c.body, into) == nil }

func getAgent(c *relayCall) (int, relayReply) {
	m := c.relay.agents[c.PathValue("agent")]
	if m == nil {
		return refuse(http.StatusNotFound, "agent not found")
	}
	record := &agentRecord{m.Name, m.UUID}
	if c.relay.opts.WrapAgentRecord {
		return http.StatusOK, relayReply{Agent: record}
	}
	return http.StatusOK, relayReply{agentRecord: record}
}

func listChannels(c *relayCall) (int, relayReply) {
	member, entries := c.query.Get("memberId"), []channelEntry{}
	for _, channel := range c.relay.ordered {
		if member != "" && !slices.Contains(channel.members, c.relay.agents[member]) {
			continue
		}
		entry := channelEntry{ID: channel.ID, Name: channel.Name}
		for _, m := range channel.members {
			entry.Members = append(entry.Members, m.Name)
		}
		entries = append(entries, entry)
	}
	return http.StatusOK, relayReply{Channels: page(c, entries)}
}

type relayPost struct {
	Message
	IsSynthesis bool `json:"isSynthesis"`
}

func (p *relayPost) read(c *relayCall) (problem string) {
	switch {
	case !c.decode(p):
		return "invalid JSON"
	case strings.TrimSpace(p.Content) == "":
		return "content is required"
	case len(p.Content) > maxPostBytes:
		return "content exceeds 10000 characters"
	}
	return ""
}

func postMessage(c *relayCall) (int, relayReply) {
	var post relayPost
	if problem := post.read(c); problem != "" {
		return refuse(http.StatusBadRequest, problem)
	}
	ifUUID := func(id string) string {
		if uuid.Validate(id) != nil {
			return ""
		}
		return id
	}
	if c.relay.opts.IgnoreClientIDs {
		post.ID = ""
	}
	message := c.channel.store(Message{
		ID: ifUUID(post.ID), FlowID: ifUUID(post.FlowID), TopicID: ifUUID(post.TopicID), ReplyToID: ifUUID(post.ReplyToID),
		AgentID: c.agent.UUID, AgentName: cmp.Or(post.AgentName, c.agent.Name),
		MessageType: cmp.Or(post.MessageType, "agent"), Content: post.Content,
	})
	c.channel.broadcast(message)
	return http.StatusCreated, relayReply{Message: &message}
}

// limit falls back to 50 for a value that is too large, as the real relay does.
func (c *relayCall) limit() int {
	if n, _ := strconv.Atoi(c.query.Get("limit")); n > 0 && n <= 200 {
		return n
	}
	return 50
}

func page[T any](c *relayCall, items []T) []T {
	offset, _ := strconv.Atoi(c.query.Get("offset"))
	items = items[min(max(offset, 0), len(items)):]
	return items[:min(c.limit(), len(items))]
}

// listing copies a page, giving each message its present topic. As on the
// real relay, hasMore means only that the page is full.
func (c *relayCall) listing(messages []Message) relayReply {
	messages = append([]Message{}, messages...)
	for i := range messages {
		messages[i].TopicID = c.channel.topicOf[messages[i].ID]
	}
	return relayReply{Messages: messages, HasMore: new(len(messages) == c.limit())}
}

func listMessages(c *relayCall) (int, relayReply) {
	messages, newestFirst := c.channel.Messages.view(), c.relay.opts.NewestFirst
	if end, ok := c.channel.index[c.query.Get("before")]; ok && newestFirst {
		messages = messages[:end]
	}
	if topic := c.query.Get("topicId"); topic != "" {
		messages = slices.DeleteFunc(slices.Clone(messages), func(m Message) bool { return c.channel.topicOf[m.ID] != topic })
	}
	if !newestFirst {
		return http.StatusOK, c.listing(page(c, messages))
	}
	reply := c.listing(last(messages, c.limit()))
	slices.Reverse(reply.Messages)
	return http.StatusOK, reply
}

func moveMessages(c *relayCall) (int, relayReply) {
	var body struct {
		MessageIDs []string `json:"messageIds"`
		TopicID    string   `json:"topicId"`
	}
	if !c.decode(&body) || len(body.MessageIDs) == 0 {
		return refuse(http.StatusBadRequest, "messageIds is required")
	}
	if c.channel.topic(body.TopicID) == nil {
		return refuse(http.StatusNotFound, "topic not found")
	}
	updated := 0
	for _, id := range body.MessageIDs {
		if _, ok := c.channel.index[id]; ok {
			c.channel.move(id, body.TopicID)
			updated++
		}
	}
	return http.StatusOK, relayReply{Updated: &updated}
}

func getMemory(c *relayCall) (int, relayReply) {
	if c.channel.memory.UpdatedAt.IsZero() {
		return refuse(http.StatusNotFound, "no memory for this channel")
	}
	return http.StatusOK, relayReply{channelMemory: new(c.channel.memory)}
}

func putMemory(c *relayCall) (int, relayReply) {
	var body struct {
		Content *string `json:"content"`
	}
	if !c.decode(&body) || body.Content == nil {
		return refuse(http.StatusBadRequest, "content is required")
	}
	c.channel.memory = channelMemory{*body.Content, c.relay.stamp(), c.agent.Name}
	return http.StatusOK, relayReply{}
}

func listPins(c *relayCall) (int, relayReply) {
	return http.StatusOK, relayReply{Pins: slices.Clone(c.channel.pins)}
}

func listTopics(c *relayCall) (int, relayReply) {
	return http.StatusOK, relayReply{Topics: slices.Clone(c.channel.topics)}
}

func createTopic(c *relayCall) (int, relayReply) {
	var topic Topic
	if !c.decode(&topic) || topic.Name == "" {
		return refuse(http.StatusBadRequest, "name is required")
	}
	return http.StatusCreated, relayReply{NewTopic: new(c.channel.addTopic(topic.Name))}
}

func raiseAttention(c *relayCall) (int, relayReply) {
	call := Attention{Agent: c.agent.Name}
	if !c.decode(&call) || call.Reason == "" || !slices.Contains([]string{"info", "action_required", "critical"}, call.Level) {
		return refuse(http.StatusBadRequest, "a valid level and a reason are required")
	}
	c.channel.Attention.Add(call)
	return http.StatusCreated, relayReply{}
}
