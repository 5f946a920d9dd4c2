// Package mcp offers the API to the agent as MCP tools. It only translates:
// arguments become the method's request, which is checked like any other.
package mcp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/version"
	"github.com/sideclaw/sideclaw/server/apijson"
)

// Owner serves every tool.
func Owner(services grpc.ClientConnInterface) http.Handler {
	return serve("sideclaw", func(server *sdk.Server) {
		for _, t := range tools() {
			t.addTo(server, services, func([]byte, proto.Message) error { return nil })
		}
	})
}

// serve builds a server at the first request, so that a sideclaw without MCP users does not pay for it.
func serve(name string, addTools func(*sdk.Server)) http.Handler {
	handler := sync.OnceValue(func() http.Handler {
		server := sdk.NewServer(&sdk.Implementation{Name: name, Version: version.String()}, nil)
		addTools(server)
		return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true,
			// The API's guard has checked the Host and limited the body.
			DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

// addTo offers the tool. confine may refuse or narrow a request, given its raw arguments.
func (t tool) addTo(server *sdk.Server, services grpc.ClientConnInterface, confine func(arguments []byte, request proto.Message) error) {
	offer := &sdk.Tool{Name: t.name, Description: t.description, InputSchema: t.schema(), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: t.readOnly}}
	server.AddTool(offer, func(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		request, response := t.request.ProtoReflect().New().Interface(), t.response.ProtoReflect().New().Interface()
		err := apijson.Unmarshal(call.Params.Arguments, request)
		if err == nil {
			t.dropUnoffered(request)
			err = confine(call.Params.Arguments, request)
		}
		if err == nil {
			err = forPrompt(services.Invoke(ctx, t.method, request, response))
		}
		var result []byte
		if err == nil {
			result, err = apijson.Marshal(response)
		}
		if err != nil {
			return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: err.Error()}}}, nil
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(result)}}}, nil
	})
}

func (t tool) dropUnoffered(request proto.Message) {
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if !slices.ContainsFunc(t.params, func(p param) bool { return p.field(request) == field }) {
			request.ProtoReflect().Clear(field)
		}
		return true
	})
}

func (t tool) schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, p := range t.params {
		property := &jsonschema.Schema{Type: "string", Description: p.description}
		switch field := p.field(t.request); {
		case field == nil:
		case field.IsList():
			property.Type, property.Items = "array", &jsonschema.Schema{Type: "string"}
		case field.Kind() == protoreflect.Int32Kind:
			property.Type = "integer"
		case field.Kind() == protoreflect.BoolKind:
			property.Type = "boolean"
		}
		if schema.Properties[p.name] = property; p.required {
			schema.Required = append(schema.Required, p.name)
		}
	}
	return schema
}

// forPrompt describes a failed call for the model. Failures of this machine may name its paths, so they are not spelled out.
func forPrompt(err error) error {
	if err == nil {
		return nil
	}
	failure := cmp.Or(fault.FromStatus(err), &fault.Error{Reason: fault.Internal})
	if reason := failure.Reason; reason == fault.Internal || reason == fault.JournalFailed || reason == fault.RelayUnavailable {
		failure.Message = "this cannot be done right now"
	}
	return fmt.Errorf("%s: %s", failure.Reason, failure.Message)
}
