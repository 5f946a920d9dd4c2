// Package wire reaches peers over HTTP, TLS and proxies, and reads and writes their JSON,
// whose exact shapes are not guaranteed.
package wire

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Raw is a JSON value that is decoded later.
type Raw = jsontext.Value

var (
	// JavaScript peers emit half a surrogate pair when they cut a string.
	lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	// The legacy semantics go on past a field of the wrong type.
	tolerant = json.JoinOptions(lenient, jsonv1.ReportErrorsWithLegacySemantics(true))
)

// Decode fills v from data. A field of the wrong type is left at its zero
// value, so that one odd field never loses a message. Only bad syntax is an error.
func Decode(data []byte, v any) error {
	err := json.Unmarshal(data, v, tolerant)
	if _, wrongType := errors.AsType[*jsonv1.UnmarshalTypeError](err); wrongType {
		return nil
	}
	return err
}

// Get decodes the value at a path of member names, or returns the zero value if there is none.
// It reads no further than that value, and copies nothing that comes before it.
func Get[T any](data []byte, path ...string) (value T) {
	if len(path) > 0 {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(data), lenient)
		for _, name := range path {
			if !enterMember(decoder, name) {
				return value
			}
		}
		data, _ = decoder.ReadValue()
	}
	if len(data) > 0 {
		_ = Decode(data, &value)
	}
	return value
}

// enterMember moves to the value of the next object's first member with this name.
func enterMember(decoder *jsontext.Decoder, name string) bool {
	if open, _ := decoder.ReadToken(); open.Kind() != '{' {
		return false
	}
	for {
		key, _ := decoder.ReadToken()
		if key.Kind() != '"' {
			return false
		}
		if key.String() == name {
			return true
		}
		if _, err := decoder.ReadValue(); err != nil {
			return false
		}
	}
}

// Encode returns v as JSON. It is for sideclaw's own frame types, which always encode.
func Encode(v any) []byte {
	data, err := json.Marshal(v, lenient)
	if err != nil {
		panic("wire: " + err.Error())
	}
	return data
}

// Text is a value that peers give as a string, as a number, or wrapped in an
// object: an id, a nullable SQL string, an error with a message.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch Raw(data).Kind() {
	case '"':
		return json.Unmarshal(data, (*string)(t), lenient)
	case '0':
		*t = Text(data)
	case '{':
		*t = Text(Get[string](data, "String") + Get[string](data, "message"))
	}
	return nil
}

// MaxItems is how many items of a List are kept.
const MaxItems = 4096

// List is an array whose length a sender chooses. Three bytes of it can stand for a large item, so it is cut at MaxItems.
type List[T any] []T

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (l *List[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return decoder.SkipValue()
	}
	_, err := decoder.ReadToken()
	for *l = nil; err == nil && decoder.PeekKind() != ']'; {
		var item Raw
		item, err = decoder.ReadValue()
		if len(*l) < MaxItems {
			*l = append(*l, Get[T](item))
		}
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}

// Truthy reports whether a value is present and is not null, false, 0 or "".
func Truthy(value Raw) bool {
	switch string(bytes.TrimSpace(value)) {
	case "", "null", "false", "0", `""`:
		return false
	}
	return true
}

// Blank reports whether text holds nothing but white space.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }
