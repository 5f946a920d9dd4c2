package openclaw

import (
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/connectors/link"
)

// hazards start what must not be shown: reasoning, local paths, directives, silence.
var hazards = []string{
	"<think", "</think", "<thought", "</thought", "<reasoning", "</reasoning", "<ant", "<mm:", "<final",
	"<tool_call", "<function_call", "[[reply_to", "[[audio_as_voice", "media:", "no_reply",
}

// stream turns the gateway's snapshots into deltas that are safe to show. It
// holds back an end that may become a hazard, and stops for good at a hazard or
// a rewrite: the final response has the last word anyway.
type stream struct {
	conn *link.Conn
	emit func(delta string)
	// shown is the start of the snapshot that has been dealt with.
	shown   string
	stopped bool
	// acted says that the model has written something or used a tool.
	acted atomic.Bool
}

// listen sends a run's events to s until the returned function is called.
func (g *Gateway) listen(runID string, s *stream) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.streams[runID] = s
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.streams, runID)
	}
}

func (s *stream) update(snapshot string) {
	snapshot = strings.TrimLeftFunc(snapshot, unicode.IsSpace)
	if s.stopped || snapshot == "" {
		return
	}
	if s.stopped = !strings.HasPrefix(snapshot, s.shown); s.stopped {
		return
	}
	end := len(snapshot)
	for at := len(s.shown); at < end; at++ {
		if possible, certain := hazardAt(snapshot, at); possible {
			end, s.stopped = at, certain
		}
	}
	// The final text is trimmed, and half a surrogate pair is read as U+FFFD until its other half comes.
	delta := strings.TrimRightFunc(snapshot[len(s.shown):end], func(r rune) bool { return unicode.IsSpace(r) || r == utf8.RuneError })
	// Punctuation alone may be the dressing of NO_REPLY.
	if delta == "" || s.shown == "" && !strings.ContainsFunc(delta, isWordLetter) {
		return
	}
	s.shown = snapshot[:len(s.shown)+len(delta)]
	s.emit(delta)
}

func isWordLetter(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// hazardAt reports whether a hazard may start at an offset, and whether it surely does.
func hazardAt(snapshot string, at int) (possible, certain bool) {
	switch first := snapshot[at]; first {
	case '<', '[':
	case 'm', 'M', 'n', 'N':
		before, _ := utf8.DecodeLastRuneInString(snapshot[:at])
		// In the middle of a line, "media:" is just a word.
		if isWordLetter(before) || first == 'm' && !startsLine(snapshot[:at]) {
			return false, false
		}
	default:
		return false, false
	}
	for _, hazard := range hazards {
		rest, matched := snapshot[at:], 0
		for ; rest != "" && matched < len(hazard); rest = rest[1:] {
			if unicode.ToLower(rune(rest[0])) == rune(hazard[matched]) {
				matched++
			} else if rest[0] != ' ' || matched == 0 || isWordLetter(rune(hazard[matched-1])) {
				break // spaces may stand only after a tag's opening marks
			}
		}
		if matched == len(hazard) {
			return true, true
		}
		possible = possible || rest == ""
	}
	return possible, false
}

func startsLine(before string) bool {
	before = strings.TrimRight(before, " \t")
	return before == "" || before[len(before)-1] == '\n'
}
