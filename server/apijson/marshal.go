package apijson

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Marshal returns a message as JSON, as protojson does with Options. protojson
// was the largest single cost of a search; this walk, which knows only the
// kinds of field that the API has, takes a fraction of its time.
func Marshal(m proto.Message) ([]byte, error) {
	scratch := buffers.Get().(*[]byte)
	out, err := appendMessage((*scratch)[:0], m.ProtoReflect())
	if cap(out) > keptBuffer {
		return out, err
	}
	defer buffers.Put(scratch)
	*scratch = out
	return append([]byte(nil), out...), err
}

const keptBuffer = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func appendMessage(out []byte, m protoreflect.Message) (_ []byte, err error) {
	descriptor := m.Descriptor()
	if descriptor.ParentFile().Package() != "sideclaw.v1" {
		// Timestamps and gRPC's status have forms of their own.
		return Options.MarshalAppend(out, m.Interface())
	}
	out = append(out, '{')
	for i, fields := 0, descriptor.Fields(); i < fields.Len() && err == nil; i++ {
		field := fields.Get(i)
		if field.HasPresence() && !m.Has(field) {
			continue
		}
		out = append(append(append(comma(out), '"'), field.Name()...), '"', ':')
		if !field.IsList() {
			out, err = appendValue(out, field, m.Get(field))
			continue
		}
		out = append(out, '[')
		for j, list := 0, m.Get(field).List(); j < list.Len() && err == nil; j++ {
			out, err = appendValue(comma(out), field, list.Get(j))
		}
		out = append(out, ']')
	}
	return append(out, '}'), err
}

func comma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

func appendValue(out []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) ([]byte, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		return jsontext.AppendQuote(out, value.String())
	case protoreflect.BoolKind:
		return strconv.AppendBool(out, value.Bool()), nil
	case protoreflect.Int32Kind:
		return strconv.AppendInt(out, value.Int(), 10), nil
	case protoreflect.DoubleKind:
		return strconv.AppendFloat(out, value.Float(), 'g', -1, 64), nil // every double came from JSON, so it is finite
	case protoreflect.MessageKind:
		return appendMessage(out, value.Message())
	}
	return out, fmt.Errorf("%s has a kind that the API's JSON does not support", field.FullName())
}
