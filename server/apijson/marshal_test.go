package apijson_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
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

// A field of a new kind fails here, not in front of a caller.
func TestEveryMessageOfTheAPIMarshalsAsProtojsonHasIt(t *testing.T) {
	random, types := rand.New(rand.NewPCG(1, 2)), 0
	protoregistry.GlobalTypes.RangeMessages(func(messageType protoreflect.MessageType) bool {
		if messageType.Descriptor().ParentFile().Package() != "sideclaw.v1" {
			return true
		}
		types++
		for range 50 {
			m := messageType.New()
			fill(m, random)
			var decoded [2]any
			for i, marshal := range []func(proto.Message) ([]byte, error){apijson.Options.Marshal, apijson.Marshal} {
				if data, err := marshal(m.Interface()); err != nil || json.Unmarshal(data, &decoded[i]) != nil {
					t.Fatalf("%s: %v in %s", m.Descriptor().Name(), err, data)
				}
			}
			if diff := cmp.Diff(decoded[0], decoded[1]); diff != "" {
				t.Fatalf("%s: %s", m.Descriptor().Name(), diff)
			}
		}
		return true
	})
	if types < 40 {
		t.Errorf("only %d types were found", types)
	}
}

func BenchmarkMarshal(b *testing.B) {
	response := &pb.SearchResponse{}
	for range 10 {
		response.Agents = append(response.Agents, &pb.Agent{
			Name: "weather-bot", Description: "Forecasts for any city, up to ten days ahead", Score: 0.93, BestSkillId: "forecast",
			Skills: []*pb.Skill{{Id: "forecast", Name: "Forecast", Description: "Rain, wind and temperature"}},
		})
	}
	for name, marshal := range map[string]func(proto.Message) ([]byte, error){"protojson": apijson.Options.Marshal, "apijson": apijson.Marshal} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = marshal(response)
			}
		})
	}
}
