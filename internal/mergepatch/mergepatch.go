// Package mergepatch applies JSON merge patches (RFC 7386), as `openclaw config patch` does.
package mergepatch

import (
	"encoding/json"
	"fmt"
)

type object = map[string]json.RawMessage

// Apply returns document with patch laid over it: objects merge, null removes a
// member, and anything else replaces what was there.
func Apply(document, patch []byte) ([]byte, error) {
	if !json.Valid(patch) {
		return nil, fmt.Errorf("the patch is not JSON: %.80s", patch)
	}
	changes := membersOf(patch)
	if changes == nil {
		return patch, nil
	}
	members := membersOf(document)
	if members == nil {
		members = object{}
	}
	for name, change := range changes {
		if string(change) == "null" {
			delete(members, name)
			continue
		}
		merged, err := Apply(members[name], change)
		if err != nil {
			return nil, err
		}
		members[name] = merged
	}
	return json.Marshal(members)
}

// membersOf returns nil for a value that is not an object.
func membersOf(value []byte) object {
	var members object
	if json.Unmarshal(value, &members) != nil {
		return nil
	}
	return members
}
