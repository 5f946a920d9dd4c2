package source

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/titanous/json5"
)

const maxNesting = 100

// parseJSON5 reads the text of file. A file with nothing but comments is null.
func parseJSON5(file, text string) (any, *Problem) {
	text, tooDeep := simplify(text)
	if tooDeep {
		return nil, &Problem{Where: file, Message: fmt.Sprintf("is nested more than %d deep", maxNesting)}
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var value any
	err := json5.Unmarshal([]byte(text), &value)
	if err == nil {
		return value, nil
	}
	// The library's messages quote the input, so none is passed on.
	syntax, ok := errors.AsType[*json5.SyntaxError](err)
	if !ok {
		return nil, &Problem{Where: file, Message: "is not valid JSON5: a number is malformed or too large"}
	}
	before := text[:max(0, min(int(syntax.Offset), len(text))-1)]
	return nil, &Problem{
		Where:   fmt.Sprintf("%s: line %d", file, 1+strings.Count(before, "\n")),
		Message: "is not valid JSON5: " + syntaxHint(syntax.Error()),
	}
}

func syntaxHint(message string) string {
	switch {
	case strings.Contains(message, "unexpected end"):
		return "the file ends before a closing bracket or quote"
	case strings.Contains(message, "in string literal"):
		return "a closing quote is missing"
	case strings.Contains(message, "key:value pair"), strings.Contains(message, "array element"):
		return "a comma or a closing bracket is missing before this point"
	case strings.Contains(message, "top-level"):
		return "there is text outside the outermost { }"
	case strings.Contains(message, "key"):
		return "expected a key and a colon; a key with a dash or a dot needs quotes"
	}
	return "expected a value; text needs straight quotes, and a comment is // or /* */"
}

// An unclosed string or comment matches too, which keeps the scan linear.
var json5Token = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?` +
		`|//[^\n\x{2028}\x{2029}]*|/\*.*?(?:\*/|$)` +
		`|(?:[\pL$_]|\\u[[:xdigit:]]{4})(?:[\pL\pN\pM$_]|\\u[[:xdigit:]]{4})*` +
		`|[+-]\.|[\[\]{}]|[^\PZ ]|[\v\f\x{feff}]`)
})

var json5Escape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\\x[[:xdigit:]]{2}|\\.|[\x00-\x1f]`)
})

// simplify rewrites the valid JSON5 that the library refuses or misreads,
// keeping every line in place. The library ends a block comment at the first
// slash after any star, and knows neither Unicode spaces and keys, tabs in
// strings, most escapes or -.05. It also has no bound on nesting.
func simplify(text string) (simple string, tooDeep bool) {
	depth := 0
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	simple = json5Token().ReplaceAllStringFunc(text, func(token string) string {
		switch {
		case token == "{", token == "[":
			depth++
			tooDeep = tooDeep || depth > maxNesting
		case token == "}", token == "]":
			depth--
		case token[0] == '"', token[0] == '\'':
			return json5Escape().ReplaceAllStringFunc(token, simplifyEscape)
		case strings.HasPrefix(token, "/*") && !strings.HasSuffix(token[2:], "*/"):
			return "#" // Unclosed: let the library fail on this line.
		case token[0] == '/', token == "\ufeff", strings.TrimSpace(token) == "":
			return " " + strings.Repeat("\n", strings.Count(token, "\n"))
		case token == "+.", token == "-.":
			return token[:1] + "0."
		case strings.ContainsFunc(token, func(r rune) bool { return r == '\\' || r > unicode.MaxASCII }):
			return `"` + token + `"`
		}
		return token
	})
	return simple, tooDeep
}

func simplifyEscape(escape string) string {
	switch {
	case escape[0] != '\\':
		return fmt.Sprintf(`\u%04x`, escape[0])
	case escape[1] == 'x' && len(escape) == 4:
		return `\u00` + escape[2:]
	case escape == `\v`:
		return `\u000b`
	case escape == `\0`:
		return `\u0000`
	case escape == "\\\u2028", escape == "\\\u2029":
		return ""
	case strings.ContainsAny(escape[1:], "bfnrtux123456789\\/\"'\n"):
		return escape
	case escape[1] < ' ':
		return simplifyEscape(escape[1:])
	}
	return escape[1:]
}

// Scalar spells a string, a number or a switch as text, with its ${VAR} still in it.
func (n Node) Scalar() (string, error) {
	switch v := n.Value.(type) {
	case string:
		return v, nil
	case bool:
		return strconv.FormatBool(v), nil
	case float64:
		if v > -1<<53 && v < 1<<53 {
			return strconv.FormatFloat(v, 'f', -1, 64), nil
		}
		return "", errors.New("is out of range for a number; put an id or a key in quotes")
	}
	return "", errors.New("must be a single value")
}
