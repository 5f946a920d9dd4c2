package wire

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Field is an object's member for which "absent" and "cannot be read" must not be confused,
// such as one that bears on trust. Decoding never fails on it.
type Field[T any] struct {
	// Value is the zero value unless Set.
	Value T
	// Set says that the member came once, and was a T. A null counts as absent.
	Set bool
	// Invalid says that the member was not a T, or came more than once.
	Invalid bool

	seen bool
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (f *Field[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	data, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	var value T
	switch {
	case f.seen || json.Unmarshal(data, &value, lenient) != nil:
		*f = Field[T]{Invalid: true}
	case data.Kind() != 'n':
		*f = Field[T]{Value: value, Set: true}
	}
	f.seen = true
	return nil
}

// ID is an identifier given as a string or a number. Unlike Text it takes no other
// form, and no broken Unicode, whose repair could make two ids equal.
type ID string

// UnmarshalJSON implements json.Unmarshaler.
func (id *ID) UnmarshalJSON(data []byte) error {
	switch Raw(data).Kind() {
	case '"', 'n':
		return json.Unmarshal(data, (*string)(id))
	case '0':
		*id = ID(data)
		return nil
	}
	return errors.New("an id must be a string or a number")
}
