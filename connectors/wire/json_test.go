package wire

import (
	"reflect"
	"strings"
	"testing"
)

func TestAFieldOfTheWrongTypeLosesNothingElse(t *testing.T) {
	type inner struct {
		N    int    `json:"n"`
		Text string `json:"text"`
	}
	type message struct {
		Odd   inner       `json:"odd"`
		Items List[inner] `json:"items"`
		ID    Text        `json:"id"`
	}
	want := message{Items: List[inner]{{}, {Text: "a"}}, ID: "7"}
	for _, odd := range []string{`1`, `"x"`, `[{}]`, `true`, `null`, `{"n":1.5}`, `{"n":1e99,"text":{"a":[]}}`} {
		data := []byte(`{"odd":` + odd + `,"items":[3,{"n":"x","text":"a"}],"id":7}`)
		var got message
		if err := Decode(data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: Decode gave %+v, %v", odd, got, err)
		}
		if got := Get[message](data); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: Get gave %+v", odd, got)
		}
	}
	for _, data := range []string{``, `{"id":`, `{"odd":1,}`, `{} {}`} {
		if Decode([]byte(data), new(message)) == nil {
			t.Errorf("%q passed for JSON", data)
		}
	}
}

func TestGet(t *testing.T) {
	for data, want := range map[string]string{
		`{"a":{"b":"x"}}`: "x",
		` { "b":"no", "c":{"a":{"b":"no"}}, "\u0061" : {"c":["b"], "b":"cut \ud83d"} }`: "cut \ufffd",
		`{"a":{"b":"x"}, the rest is never read`:                                        "x",
		`{"a":{"c":"b"},"b":"no"}`:                                                      "",
		`{"a":["b","no"]}`:                                                              "",
		`{"a":{"b":1}}`:                                                                 "",
		`{"c":nope,"a":{"b":"no"}}`:                                                     "",
		`{"a":{"b":"no`:                                                                 "",
		``:                                                                              "",
	} {
		if got := Get[string]([]byte(data), "a", "b"); got != want {
			t.Errorf("%s: got %q, want %q", data, got, want)
		}
	}
}

// The gateway sends every session's events to every client, and each repeats the whole answer so far.
func BenchmarkGetPastALargeMember(b *testing.B) {
	data := []byte(`{"payload":{"data":{"text":"` + strings.Repeat(`some words of an answer.\n`, 10_000) + `"},"sessionKey":"s"}}`)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		Get[string](data, "payload", "sessionKey")
	}
}
