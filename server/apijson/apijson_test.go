package apijson_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/server/apijson"
)

func fill(m protoreflect.Message, random *rand.Rand) {
	value := func(field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
		switch field.Kind() {
		case protoreflect.MessageKind:
			fill(empty.Message(), random)
		case protoreflect.StringKind:
			return protoreflect.ValueOf([]string{"", "[", "{", "a\"\\\n\x00<\u2028🦀"}[random.IntN(4)])
		case protoreflect.BoolKind:
			return protoreflect.ValueOf(true)
		case protoreflect.Int32Kind:
			return protoreflect.ValueOf(random.Int32N(1000))
		case protoreflect.DoubleKind:
			return protoreflect.ValueOf([]float64{1, 0.93, -1e-9, 1e30}[random.IntN(4)])
		}
		return empty
	}
	for i := range m.Descriptor().Fields().Len() {
		switch field := m.Descriptor().Fields().Get(i); {
		case random.IntN(3) == 0:
		case field.IsList():
			for range random.IntN(3) {
				list := m.Mutable(field).List()
				list.Append(value(field, list.NewElement()))
			}
		default:
			m.Set(field, value(field, m.NewField(field)))
		}
	}
}

// Scripts match on the text, as in grep '"success":true', so its white space is part of the API.
func TestEveryMessageOfTheAPIIsCompactAndReadsBack(t *testing.T) {
	random, types := rand.New(rand.NewPCG(1, 2)), 0
	protoregistry.GlobalTypes.RangeMessages(func(messageType protoreflect.MessageType) bool {
		if messageType.Descriptor().ParentFile().Package() != "sideclaw.v1" {
			return true
		}
		types++
		for range 50 {
			m := messageType.New()
			fill(m, random)
			data, err := apijson.Marshal(m.Interface())
			var compact bytes.Buffer
			if err != nil || json.Compact(&compact, data) != nil || compact.String() != string(data) {
				t.Fatalf("%s: %v in %s", m.Descriptor().Name(), err, data)
			}
			back := messageType.New().Interface()
			if err := apijson.Unmarshal(data, back); err != nil || !proto.Equal(back, m.Interface()) {
				t.Fatalf("%s: %v in reading %s", m.Descriptor().Name(), err, data)
			}
		}
		return true
	})
	if types < 40 {
		t.Errorf("only %d types were found", types)
	}
}

func TestNamesAreSnakeCaseAndZeroValuesArePresent(t *testing.T) {
	data, err := apijson.Marshal(&pb.Agent{Name: "a, b <c>", Score: 0.93})
	const want = `{"name":"a, b <c>","description":"",`
	if err != nil || !bytes.HasPrefix(data, []byte(want)) || !bytes.Contains(data, []byte(`"best_skill_id":""`)) {
		t.Errorf("got %s, %v", data, err)
	}
}
