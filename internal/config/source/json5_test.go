package source

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// json5Samples maps JSON5 to the JSON that means the same.
var json5Samples = map[string]string{
	"// head\n{a: 1} // tail":                      `{"a":1}`,
	"{a: 1} /* tail */":                            `{"a":1}`,
	"/** see https://x.test/a * b / c **/ {a: 1}":  `{"a":1}`,
	"{a/**/:/**/1/**/,b :2,// c\r}":                `{"a":1,"b":2}`,
	"{a: [1,2,], b: {c: [],},}":                    `{"a":[1,2],"b":{"c":[]}}`,
	`{'a': 'it\'s "so" // here', $_b1: "/*'"}`:     `{"a":"it's \"so\" // here","$_b1":"/*'"}`,
	"[0x1F, -0xa, +1, .5, 5., 1e3, -.05, +.5e1]":   `[31,-10,1,0.5,5,1000,-0.05,5]`,
	"{café: 1, 名前 /**/ : 2, \\u0061b: 3, null: 4}": `{"café":1,"名前":2,"ab":3,"null":4}`,
	"{\u00a0a:\u2003\v1\ufeff}\f":                  `{"a":1}`,
	`["\x41\v\0\d\é\ ", 'C:\Users']`:               `["A\u000b\u0000dé ","C:Users"]`,
	"['a\tb', 'c\\\r\nd', '\\ud83e\\udd9e']":       `["a\tb","cd","🦞"]`,
}

func TestJSON5(t *testing.T) {
	for text, plain := range json5Samples {
		var want any
		if err := json.Unmarshal([]byte(plain), &want); err != nil {
			t.Fatal(err)
		}
		if got, problem := parseJSON5("f", text); problem != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q = %#v, %v; want %s", text, got, problem, plain)
		}
	}
	if got, problem := parseJSON5("f", "[Infinity, -Infinity, NaN]"); fmt.Sprint(got) != "[+Inf -Inf NaN]" {
		t.Errorf("got %v, %v", got, problem)
	}
	for _, text := range []string{"{a: b}", "{a: 1 b: 2}", "{,}", "{} {}", "/*/", "{a: 1", `"\1"`, `"\x4"`, "'a\nb'", "{a: 1e999}", `{a\n: 1}`} {
		if got, problem := parseJSON5("f", text); problem == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

// Whatever is JSON must mean the same as JSON5.
func FuzzJSON5(f *testing.F) {
	for text, plain := range json5Samples {
		f.Add(text)
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, problem := parseJSON5("f", text)
		var want any
		if !utf8.ValidString(text) || json.Unmarshal([]byte(text), &want) != nil || strings.Count(text, "[")+strings.Count(text, "{") > maxNesting {
			return
		}
		if problem != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v; want %#v", got, problem, want)
		}
	})
}
