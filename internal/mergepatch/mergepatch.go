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
	return merge(document, patch), nil
}

func merge(document, patch []byte) []byte {
	var changes, members object
	if json.Unmarshal(patch, &changes) != nil || changes == nil {
		return patch
	}
	if json.Unmarshal(document, &members) != nil || members == nil {
		members = object{}
	}
	for name, change := range changes {
		members[name] = merge(members[name], change)
		if string(change) == "null" {
			delete(members, name)
		}
	}
	merged, _ := json.Marshal(members) // every member has been read as JSON
	return merged
}
