package source

import "testing"

// Whatever comes before it, the last line of a .env file counts, and is not expanded.
func FuzzDotEnv(f *testing.F) {
	f.Add("export A='x\ny' # note\r\nB: \"a\\n\"\nC=`$D`\n")
	f.Fuzz(func(t *testing.T, text string) {
		r := NewReader(func(string) string { return "" })
		for name, value := range parseDotEnv(text + "\nLAST=${A} # note") {
			r.dotEnv[name] = Node{Value: value}
		}
		if got, err := r.expand("<${LAST}>"); got != "<${A}>" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
