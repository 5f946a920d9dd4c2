// Package apijson is the API's JSON, the same over REST, in MCP and from the CLI:
// snake_case, with zero values present, as the Society AI plugin has it.
package apijson

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sideclaw/sideclaw/internal/text"
)

// maxDepth bounds the nesting of a request, unknown fields included.
const maxDepth = 100

// Options are protojson's options for this JSON.
var Options = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// Marshal returns a message as compact JSON.
func Marshal(message proto.Message) ([]byte, error) { return Compact(Options.Marshal(message)) }

// Compact removes the white space from a result of protojson, which varies it
// from build to build. That would break the scripts that match on the text.
func Compact(data jsontext.Value, err error) ([]byte, error) {
	if err == nil {
		err = data.Compact()
	}
	return data, err
}

// Unmarshal reads a request. Fields that it does not know are ignored, and no text at all is an empty request.
func Unmarshal(data []byte, request proto.Message) error {
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) == 0 {
		return nil
	}
	err := protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxDepth}.Unmarshal(data, request)
	if err == nil {
		return nil
	}
	// protojson names fields in camelCase, and may quote a long value.
	words := strings.TrimLeft(strings.TrimPrefix(err.Error(), "proto:"), " \u00a0")
	fields := request.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		words = strings.Replace(words, "field "+fields.Get(i).JSONName()+":", "field "+fields.Get(i).TextName()+":", 1)
	}
	return errors.New("this is not the JSON expected: " + text.Line(words))
}
