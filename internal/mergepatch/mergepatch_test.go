package mergepatch

import "testing"

func TestApply(t *testing.T) {
	for _, c := range []struct{ document, patch, want string }{
		{`{"a":{"b":1,"c":2}}`, `{"a":{"b":3}}`, `{"a":{"b":3,"c":2}}`},
		{`{"a":1,"b":2}`, `{"a": null }`, `{"b":2}`},
		{`{"a":[1,2]}`, `{"a":[3]}`, `{"a":[3]}`},
		{`{"a":"text"}`, `{"a":{"b":1,"c":null}}`, `{"a":{"b":1}}`},
		{`null`, `{"a":{}}`, `{"a":{}}`},
	} {
		got, err := Apply([]byte(c.document), []byte(c.patch))
		if string(got) != c.want {
			t.Errorf("%s with %s: got %s, %v", c.document, c.patch, got, err)
		}
	}
	if _, err := Apply([]byte(`{}`), []byte(`{a}`)); err == nil {
		t.Error("a malformed patch was applied")
	}
}
