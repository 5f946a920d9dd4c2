package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
)

// door is an interface through which a subject is called.
type door string

const (
	rest        door = "REST"
	grpcDoor    door = "gRPC"
	mcpDoor     door = "MCP"
	cli         door = "CLI"
	unixSocket  door = "Unix socket"
	hubSocket   door = "hub"
	relaySocket door = "relay"
)

// callersPerConn keeps a gRPC connection within the streams that an HTTP/2 server allows it.
const callersPerConn = 100

// call is one API call, in the words of each interface that has it.
type call struct {
	request, response proto.Message
	method            string // gRPC's
	verb, path        string
	tool              string
	arguments         []string
	stdin             string
	// right checks the response.
	right func() bool
}

func decode(body []byte, into proto.Message) error {
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, into)
}

// refusal names the reason in an error's JSON.
func refusal(body []byte, otherwise string) error {
	var failure pb.ErrorResponse
	_ = decode(body, &failure)
	return errors.New(cmp.Or(failure.Reason, failure.Error, otherwise))
}

// open makes a caller of c through an API door.
func (in *instance) open(d door, c call) (caller, error) {
	if d == grpcDoor {
		return in.openGRPC(c)
	}
	body, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(c.request)
	if err != nil {
		return nil, err
	}
	var send func(context.Context) ([]byte, error)
	switch d {
	case mcpDoor:
		send, err = in.openMCP(c.tool, body)
	case unixSocket:
		send, err = in.openSocket(c.tool, body)
	case cli:
		send = func(ctx context.Context) ([]byte, error) { return in.runCLI(ctx, c) }
	default:
		if c.verb == http.MethodGet {
			body = nil
		}
		send = func(ctx context.Context) ([]byte, error) { return in.fetch(ctx, c.verb, c.path, body) }
	}
	var decoded []byte
	return func(ctx context.Context) error {
		answer, err := send(ctx)
		if err != nil {
			return err
		}
		// Decoding the same bytes again would only take CPU from the subject.
		if !bytes.Equal(answer, decoded) {
			if decoded = answer; decode(answer, c.response) != nil {
				return errWrong
			}
		}
		return c.check()
	}, err
}

func (c call) check() error {
	if !c.right() {
		return errWrong
	}
	return nil
}

func (in *instance) fetch(ctx context.Context, verb, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, verb, "http://"+in.address()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := in.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = refusal(body, response.Status)
	}
	return body, err
}

func (in *instance) openGRPC(c call) (caller, error) {
	if in.grpcCallers%callersPerConn == 0 {
		conn, err := client.Dial("http://"+in.address(), "", "")
		if err != nil {
			return nil, err
		}
		context.AfterFunc(in.ctx, func() { _ = conn.Close() })
		in.grpcConn = conn
	}
	in.grpcCallers++
	conn := in.grpcConn
	return func(ctx context.Context) error {
		if err := conn.Invoke(ctx, c.method, c.request, c.response); err != nil {
			return errors.New(string(client.Explain(err).Reason))
		}
		return c.check()
	}, nil
}

func (in *instance) openMCP(tool string, arguments json.RawMessage) (func(context.Context) ([]byte, error), error) {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "bench", Version: "0"}, nil).Connect(in.ctx,
		&sdk.StreamableClientTransport{Endpoint: "http://" + in.address() + "/mcp", HTTPClient: in.client, DisableStandaloneSSE: true}, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(in.ctx, func() { _ = session.Close() })
	return func(ctx context.Context) ([]byte, error) {
		result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return nil, err
		}
		if len(result.Content) != 1 {
			return nil, errWrong
		}
		answer, ok := result.Content[0].(*sdk.TextContent)
		if !ok {
			return nil, errWrong
		}
		if result.IsError {
			reason, _, _ := strings.Cut(answer.Text, ":")
			return nil, errors.New(reason)
		}
		return []byte(answer.Text), nil
	}, nil
}

func (in *instance) runCLI(ctx context.Context, c call) ([]byte, error) {
	command := exec.CommandContext(ctx, in.env["BENCH_BINARY"], append(slices.Clip(c.arguments), "--json")...)
	command.Env, command.Stdin = in.environment(), strings.NewReader(c.stdin)
	answer, err := command.Output()
	if state := command.ProcessState; state != nil {
		in.commandCPU.Add(int64(state.UserTime() + state.SystemTime()))
	}
	if err != nil {
		return nil, refusal(answer, err.Error())
	}
	return answer, nil
}

// openSocket speaks the official client's lines of JSON. It keeps its connection, as the other doors do.
func (in *instance) openSocket(method string, params []byte) (func(context.Context) ([]byte, error), error) {
	var conn net.Conn
	// The socket may not be there yet, or its backlog may be full.
	if err := in.await("listen on its socket", func(ctx context.Context) (err error) {
		for {
			if conn, err = new(net.Dialer).DialContext(ctx, "unix", in.env["BENCH_SOCKET"]); err == nil || !pause(ctx, 10*time.Millisecond) {
				return err
			}
		}
	}); err != nil {
		return nil, err
	}
	context.AfterFunc(in.ctx, func() { _ = conn.Close() })
	request, lines := fmt.Appendf(nil, `{"id":"1","method":%q,"params":%s}`+"\n", method, params), bufio.NewReader(conn)
	return func(ctx context.Context) ([]byte, error) {
		deadline, _ := ctx.Deadline()
		_ = conn.SetDeadline(deadline)
		_, _ = conn.Write(request) // the read fails too
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil, errors.New("connection closed")
		}
		var response struct{ Result json.RawMessage }
		if err := json.Unmarshal(line, &response); err != nil || response.Result == nil {
			return nil, errors.New(string(line))
		}
		return response.Result, nil
	}, nil
}
