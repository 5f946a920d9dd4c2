package hub

import "github.com/sideclaw/sideclaw/connectors/wire"

// frame is any JSON-RPC message from the hub.
type frame struct {
	ID     wire.Raw             `json:"id"`
	Method string               `json:"method"`
	Params wire.Field[wire.Raw] `json:"params"`
	Result wire.Raw             `json:"result"`
	Error  wire.Raw             `json:"error"`
}

// id is the frame's id as text, since the hub may use numbers.
func (f frame) id() wire.Text { return wire.Get[wire.Text](f.ID) }

// reply is a response or, if final, a delegation's result.
type reply struct {
	body, refusal wire.Raw
	final         bool
}

func request[P any](id, method string, params P) []byte {
	return wire.Encode(struct {
		Version string `json:"jsonrpc"`
		ID      string `json:"id,omitempty"`
		Method  string `json:"method"`
		Params  P      `json:"params"`
	}{"2.0", id, method, params})
}

type response struct {
	Version string   `json:"jsonrpc"`
	ID      wire.Raw `json:"id"`
	Result  wire.Raw `json:"result,omitzero"`
	Error   wire.Raw `json:"error,omitzero"`
}

var (
	accepted   = response{Result: wire.Raw(`{"status":"accepted"}`)}
	noUpdating = response{Error: wire.Raw(`{"code":-32601,"message":"sideclaw does not update itself"}`)}
)

type registration struct {
	AgentName      string `json:"agent_name"`
	AuthToken      string `json:"auth_token"`
	Visibility     string `json:"visibility"`
	AdapterVersion string `json:"adapter_version,omitempty"`
}

type registrationResult struct {
	Registered bool                `json:"registered"`
	Error      wire.Text           `json:"error"`
	OwnerID    wire.Field[wire.ID] `json:"owner_user_id"`
}

// message is an inbound list of parts.
type message struct {
	Parts wire.List[part] `json:"parts"`
}

// part is text, a file or data. Which one is told by its content, since hubs tag parts in several ways or not at all.
type part struct {
	Text string `json:"text"`
	File *struct {
		Name     string   `json:"name"`
		Metadata artifact `json:"metadata"`
	} `json:"file"`
	Data     wire.Raw `json:"data"`
	Metadata artifact `json:"metadata"`
	Type     string   `json:"type"`
	Kind     string   `json:"kind"`
}

type artifact struct {
	ID string `json:"artifact_id"`
}

// UnmarshalJSON also takes a bare string as a text part.
func (p *part) UnmarshalJSON(data []byte) error {
	if wire.Raw(data).Kind() == '"' {
		return wire.Decode(data, &p.Text)
	}
	type plain part
	return wire.Decode(data, (*plain)(p))
}

// update is the params of task.status and task.complete.
type update struct {
	TaskID string `json:"task_id"`
	Final  bool   `json:"final"`
	Status struct {
		State   string      `json:"state"`
		Message *outMessage `json:"message,omitzero"`
	} `json:"status"`
}

type outMessage struct {
	Role  string     `json:"role"`
	Parts []textPart `json:"parts"`
}

type textPart struct {
	Type string `json:"type"`
	Text string `json:"text"`
}
