package terminal

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestSafe(t *testing.T) {
	const ordinary = "tab\tCRLF\r\nשלום\u200f 👩\u200d💻 می\u200cخواهم C:\\u001b\n"
	for text, want := range map[string]string{
		ordinary:                  ordinary,
		"\x1b]52;c;AA\a":          `\u001b]52;c;AA\u0007`,
		"paid\rfree\b\x7f":        `paid\u000dfree\u0008\u007f`,
		"\u009b2J \x9b2J":         `\u009b2J ` + "\ufffd2J",
		"\u202egpj\u2066\u2028.x": `\u202egpj\u2066\u2028.x`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestSafeKeepsTheValueOfJSON(t *testing.T) {
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("a\\u\"\r\n\x1b\x7f\u0085\u009b\u202e\u2069👩")
	for range 500 {
		runes := make([]rune, random.IntN(12))
		for i := range runes {
			runes[i] = alphabet[random.IntN(len(alphabet))]
		}
		data, _ := json.Marshal(string(runes))
		var back string
		safe := Safe(string(data))
		if err := json.Unmarshal([]byte(safe), &back); err != nil || back != string(runes) || strings.ContainsFunc(safe, steers) {
			t.Fatalf("%q became %q (%v)", runes, safe, err)
		}
	}
}

func TestTable(t *testing.T) {
	long := strings.Repeat("x", 30)
	rows := []Row{{{Text: "天気"}, {Text: "two\nlines"}}, {{Text: "abcdefgh", Limit: 6}, {Text: long}}}
	for columns, want := range map[int]string{
		0:  "天気      two lines\nabcdefgh  " + long + "\n",
		34: "天気    two lines\nabcde…  " + long[:25] + "…\n",
	} {
		var got strings.Builder
		(&Output{writer: &got, columns: columns}).Table(rows...)
		if got.String() != want {
			t.Errorf("in %d columns:\n%swant:\n%s", columns, &got, want)
		}
	}
}

func TestProgressShowsOnlyForALongWaitOnATerminal(t *testing.T) {
	for _, c := range []struct {
		columns int
		wait    time.Duration
		want    string
	}{
		{9, 900 * time.Millisecond, ""},
		{0, time.Minute, ""},
		{9, 2500 * time.Millisecond, "\r1s  hub\r2s  hub\r        \r"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			stop := (&Output{writer: &got, columns: c.columns}).Progress("hub")
			time.Sleep(c.wait)
			stop()
			if got.String() != c.want {
				t.Errorf("%+v: got %q", c, &got)
			}
		})
	}
}
