package demo

import (
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
)

const visitor = "visitor"

func sendTask(s *stage.Stage, text string, asOwner bool) (string, error) {
	if asOwner {
		return s.Hub.Send(sandbox.Task{SessionID: "demo", Text: text, Owner: true})
	}
	return s.Hub.Send(sandbox.Task{SessionID: "demo", Text: text, UserID: visitor})
}

func mention(s *stage.Stage, text string) sandbox.Message {
	return s.Channel.Say(visitor, "@"+stage.AgentName+" "+text)
}

func startFlow(s *stage.Stage, topic string) *sandbox.Flow {
	return s.Channel.StartFlow(sandbox.FlowOptions{Topic: topic, MaxTurns: 2})
}

// remoteUser lets the console play the other side: GET /demo/ describes the
// stage, and POST /demo/task, /demo/mention and /demo/flow take {"text", "owner"}.
func remoteUser(s *stage.Stage) http.Handler {
	type answer struct {
		Success   bool   `json:"success"`
		Error     string `json:"error,omitempty"`
		ChannelID string `json:"channel_id"`
	}
	reply := func(w http.ResponseWriter, status int, failure string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.MarshalWrite(w, answer{failure == "", failure, s.Channel.ID})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /demo/{$}", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, "") })
	mux.HandleFunc("POST /demo/{act}", func(w http.ResponseWriter, r *http.Request) {
		var act struct {
			Text  string `json:"text"`
			Owner bool   `json:"owner"`
		}
		if json.UnmarshalRead(r.Body, &act) != nil || wire.Blank(act.Text) {
			reply(w, http.StatusBadRequest, "text: must not be blank")
			return
		}
		switch r.PathValue("act") {
		case "task":
			if _, err := sendTask(s, act.Text, act.Owner); err != nil {
				reply(w, http.StatusServiceUnavailable, err.Error())
				return
			}
		case "mention":
			mention(s, act.Text)
		case "flow":
			startFlow(s, act.Text)
		default:
			reply(w, http.StatusNotFound, "the acts are task, mention and flow")
			return
		}
		reply(w, http.StatusOK, "")
	})
	return mux
}
