package realclaw

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gorilla/websocket"
)

const connectParams = `{"minProtocol":4,"maxProtocol":4,"role":"operator","scopes":["operator.write"],
	"client":{"id":"gateway-client","mode":"backend","version":"test","platform":"linux"},"auth":{"token":%q}}`

// Call makes one request, with params in JSON, on a socket of its own.
func (g *Gateway) Call(ctx context.Context, method, params string) (json.RawMessage, error) {
	return Call(ctx, g.URL(), g.Token(), method, params)
}

// Call is [Gateway.Call] for any gateway, the sandbox's too.
func Call(ctx context.Context, url, token, method, params string) (json.RawMessage, error) {
	socket, response, err := websocket.DefaultDialer.DialContext(ctx, url, nil)
	if err != nil {
		return nil, err
	}
	_ = response.Body.Close()
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if _, _, err := socket.ReadMessage(); err != nil { // the challenge
		return nil, err
	}
	if _, err := exchange(socket, "connect", fmt.Sprintf(connectParams, token)); err != nil {
		return nil, err
	}
	return exchange(socket, method, params)
}

func exchange(socket *websocket.Conn, method, params string) (json.RawMessage, error) {
	request := fmt.Appendf(nil, `{"type":"req","id":%q,"method":%[1]q,"params":%s}`, method, params)
	if err := socket.WriteMessage(websocket.TextMessage, request); err != nil {
		return nil, err
	}
	for {
		var frame struct {
			ID             string
			OK             bool
			Payload, Error json.RawMessage
		}
		switch err := socket.ReadJSON(&frame); {
		case err != nil:
			return nil, err
		case frame.ID != method:
		case !frame.OK:
			return nil, fmt.Errorf("realclaw: %s: %s", method, frame.Error)
		default:
			return frame.Payload, nil
		}
	}
}
