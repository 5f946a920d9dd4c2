package relay

import "github.com/sideclaw/sideclaw/connectors/wire"

// strictText is a field that decides trust or who counts as a person. Where wire.Text
// would be empty or would guess, it is unreadable, which matches no id and no type.
type strictText string

const unreadable strictText = "(unreadable)"

// UnmarshalJSON takes a string, a number, null, or the nullable SQL string that some relays write.
// It is called again for a repeated key, and two different values are unreadable.
func (s *strictText) UnmarshalJSON(data []byte) error {
	value := readStrictText(data)
	switch {
	case *s == "":
		*s = value
	case *s != value:
		*s = unreadable
	}
	return nil
}

func readStrictText(data wire.Raw) strictText {
	var plain wire.ID
	if plain.UnmarshalJSON(data) == nil {
		return strictText(plain)
	}
	var nullable struct {
		String wire.Field[string] `json:"String"`
		Valid  wire.Field[bool]   `json:"Valid"`
	}
	if data.Kind() != '{' || wire.Decode(data, &nullable) != nil {
		return unreadable
	}
	value := nullable.String.Value
	if !nullable.String.Set || !nullable.Valid.Set || value != "" && !nullable.Valid.Value {
		return unreadable
	}
	return strictText(value)
}
