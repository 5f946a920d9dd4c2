package realclaw

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sideclaw/sideclaw/internal/sandbox"
)

// Script answers one request to the model; a turn makes one more request after
// each tool call. ctx ends when the gateway hangs up, as it does on abort.
type Script func(ctx context.Context, request *Request, reply *Reply)

// Model is a scripted OpenAI-compatible model on loopback. Asked for an image, it draws a black square.
type Model struct {
	Requests sandbox.Log[*Request]

	server *httptest.Server
	script atomic.Pointer[Script]
}

// Request is what the gateway asked of the model.
type Request struct {
	Messages []Message
	Tools    []string // the names of the tools on offer
}

// Message is one entry of the conversation.
type Message struct {
	Role   string // system, user, assistant or tool
	Text   string
	Images []string // data: URLs
}

// Prompt is the user text of the present turn: all that follows the last
// answer. The gateway wraps a message in text of its own, so match on a part.
func (r *Request) Prompt() string { return strings.Join(r.turn("user"), "\n") }

// ToolResults are the results of the present turn's tool calls, oldest first.
func (r *Request) ToolResults() []string { return r.turn("tool") }

// turn gives the texts of one role in the present turn, which begins with the
// last user message that follows an assistant's or the system's.
func (r *Request) turn(role string) (texts []string) {
	start := 0
	for i := 1; i < len(r.Messages); i++ {
		if before := r.Messages[i-1].Role; r.Messages[i].Role == "user" && before != "user" && before != "tool" {
			start = i
		}
	}
	for _, message := range r.Messages[start:] {
		if message.Role == role {
			texts = append(texts, message.Text)
		}
	}
	return texts
}

// Contains reports whether any message, the system prompt included, holds text.
func (r *Request) Contains(text string) bool {
	return slices.ContainsFunc(r.Messages, func(m Message) bool { return strings.Contains(m.Text, text) })
}

// StartModel starts a model. A nil script gives a short reply.
func StartModel(script Script) *Model {
	m := new(Model)
	m.SetScript(script)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", m.complete)
	mux.HandleFunc("POST /v1/images/generations", func(w http.ResponseWriter, _ *http.Request) {
		var picture bytes.Buffer
		_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8)))
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"data":[{"b64_json":%s}]}`, mustJSON(picture.Bytes()))
	})
	m.server = httptest.NewServer(mux)
	return m
}

// URL is the provider's baseUrl.
func (m *Model) URL() string { return m.server.URL + "/v1" }

// SetScript replaces the script for requests from now on.
func (m *Model) SetScript(script Script) {
	if script == nil {
		script = func(_ context.Context, _ *Request, reply *Reply) { reply.Say("A scripted reply.") }
	}
	m.script.Store(&script)
}

// Close stops the model, ending the context of any script still running.
func (m *Model) Close() {
	m.server.CloseClientConnections()
	m.server.Close()
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type contentPart struct {
	Text  string
	Image struct{ URL string } `json:"image_url"`
}

// content is a string or a list of parts on the wire.
type content []contentPart

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*c = make(content, 1)
		return json.Unmarshal(data, &(*c)[0].Text)
	}
	return json.Unmarshal(data, (*[]contentPart)(c))
}

func (m *Model) complete(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Messages []struct {
			Role    string
			Content content
		}
		Tools []struct{ Function function }
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := new(Request)
	for _, wire := range body.Messages {
		message := Message{Role: wire.Role}
		for _, part := range wire.Content {
			message.Text += part.Text
			if part.Image.URL != "" {
				message.Images = append(message.Images, part.Image.URL)
			}
		}
		request.Messages = append(request.Messages, message)
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Function.Name)
	}
	m.Requests.Add(request)

	w.Header().Set("Content-Type", "text/event-stream")
	reply := &Reply{w: w}
	(*m.script.Load())(r.Context(), request, reply)
	reply.finish()
}

// Reply is the model's answer, sent as it is written.
type Reply struct {
	w      http.ResponseWriter
	calls  int
	failed bool
	// finishReason replaces the usual one.
	finishReason string
}

type toolCall struct {
	Index    int      `json:"index"`
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type choice struct {
	Index int `json:"index"`
	Delta struct {
		Content   string     `json:"content,omitempty"`
		ToolCalls []toolCall `json:"tool_calls,omitempty"`
	} `json:"delta"`
	FinishReason string `json:"finish_reason,omitempty"`
}

// Say streams a piece of text at once; wait between calls to make a pause.
func (r *Reply) Say(text string) {
	var c choice
	c.Delta.Content = text
	r.send(c)
}

// Call calls a tool that is on offer, such as exec, read or write, with
// arguments that marshal to a JSON object.
func (r *Reply) Call(tool string, arguments any) {
	var c choice
	c.Delta.ToolCalls = []toolCall{{r.calls, "call_" + rand.Text(), "function", function{tool, mustJSON(arguments)}}}
	r.calls++
	r.send(c)
}

// CallByID calls a tool through tool_call, which is how the gateway offers
// MCP tools (as server__tool) and most of its own.
func (r *Reply) CallByID(id string, arguments any) {
	r.Call("tool_call", struct {
		ID   string `json:"id"`
		Args any    `json:"args"`
	}{id, arguments})
}

// Fail answers with an HTTP error, and must come before anything else. The
// gateway gives up at once on a 400, but retries a 500 for about a minute.
func (r *Reply) Fail(status int) {
	r.failed = true
	http.Error(r.w, `{"error":{"message":"scripted failure"}}`, status)
}

// FinishWith ends the reply for another reason than that it is done, such as length or content_filter.
func (r *Reply) FinishWith(reason string) { r.finishReason = reason }

func (r *Reply) finish() {
	if r.failed {
		return
	}
	c := choice{FinishReason: cmp.Or(r.finishReason, "stop")}
	if r.calls > 0 {
		c.FinishReason = "tool_calls"
	}
	r.send(c)
	_, _ = fmt.Fprint(r.w, "data: [DONE]\n\n")
}

// send ignores a failed write: the script's context tells of a hang-up.
func (r *Reply) send(c choice) {
	_, _ = fmt.Fprintf(r.w, `data: {"id":"scripted","object":"chat.completion.chunk","choices":[%s]}`+"\n\n", mustJSON(c))
	_ = http.NewResponseController(r.w).Flush()
}

func mustJSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic("realclaw: " + err.Error())
	}
	return string(data)
}
