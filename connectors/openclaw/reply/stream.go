package reply

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sideclaw/sideclaw/internal/text"
)

// maxLinkBytes is how much of an unfinished link is held back, in case it points at a file.
const maxLinkBytes = 1024

// hiddenPrefixes start what must not be shown: reasoning, local paths, directives, silence.
var hiddenPrefixes = []string{
	"<think", "</think", "<thought", "</thought", "<reasoning", "</reasoning", "<ant", "<mm:", "<final",
	"<tool_call", "<function_call", "<img ", "[[reply_to", "[[audio_as_voice", "[[tts", "[embed ", "media:", "no_reply",
}

// Stream turns the snapshots of a turn's messages into deltas that are safe to show, and that start [Reply.Text].
// It holds back an end that may become a hidden prefix, and all that follows one until the message is over.
// After a rewrite it stops for good: the final answer has the last word anyway.
type Stream struct {
	Emit func(delta string)

	// snapshot is the present message so far, and shown what has been emitted of it.
	snapshot, shown string
	// held says that the rest of the message waits for Flush, and flushed that this has come.
	held    bool
	flushed bool
	stopped bool
	// begun says that some message has been emitted, so the next needs a separator.
	begun bool
}

// Update takes all of the present message so far.
func (s *Stream) Update(snapshot string) {
	snapshot = strings.TrimLeftFunc(snapshot, unicode.IsSpace)
	s.snapshot = snapshot
	if s.held || s.stopped {
		return
	}
	if !strings.HasPrefix(snapshot, s.shown) {
		s.stopped = true
		return
	}
	end := len(snapshot)
	for at := len(s.shown); at < end; at++ {
		if possible, certain := hiddenPrefixAt(snapshot, at); possible {
			end, s.held = at, certain
		}
	}
	// The final text is trimmed, and half a surrogate pair is read as U+FFFD until its other half comes.
	safe := strings.TrimRightFunc(snapshot[:end], func(r rune) bool { return unicode.IsSpace(r) || r == utf8.RuneError })
	// A start such as "**" may turn out to be the emphasis around NO_REPLY.
	if s.shown != "" || strings.ContainsFunc(safe, isWordLetter) {
		s.show(safe)
	}
}

// Flush emits what was held back of a message that the agent has finished.
func (s *Stream) Flush() {
	whole, _ := clean(withoutMarkup(s.snapshot))
	s.held, s.flushed = true, true
	s.stopped = s.stopped || !strings.HasPrefix(whole, s.shown)
	if !s.stopped {
		s.show(whole)
	}
}

// Complete takes a finished message whose white space has been collapsed, and emits what the snapshots lacked of it.
func (s *Stream) Complete(oneLine string) {
	// Without the line's end there is no telling where a path ends.
	oneLine, _, _ = strings.Cut(oneLine, "MEDIA:")
	oneLine = strings.TrimSpace(oneLine)
	have := strings.Join(strings.Fields(s.snapshot), " ")
	switch {
	case strings.Contains(have, oneLine):
	case s.flushed:
		s.NextMessage()
		s.snapshot = oneLine
	case strings.HasPrefix(oneLine, have):
		s.snapshot = strings.TrimRightFunc(s.snapshot, unicode.IsSpace) + oneLine[len(have):]
	}
	s.Flush()
}

// NextMessage ends the present message and starts another.
func (s *Stream) NextMessage() {
	s.Flush()
	s.snapshot, s.shown, s.held, s.flushed = "", "", false, false
}

// show emits what a start of the message adds to that shown so far.
func (s *Stream) show(start string) {
	if len(start) <= len(s.shown) {
		return
	}
	delta := start[len(s.shown):]
	if s.shown == "" && s.begun {
		delta = separator + delta
	}
	s.shown, s.begun = start, true
	s.Emit(delta)
}

var (
	wholeLink = lazyRegexp(`^` + linkPattern)
	linkStart = lazyRegexp(`^!?\[[^\[\]\n]*(?:\](?:\(.*)?)?$`)
)

// fileLinkAt reports whether a text may start with a link to a file, and whether it surely does.
func fileLinkAt(rest string) (possible, certain bool) {
	head := text.Head(rest, maxLinkBytes)
	if link := wholeLink().FindStringSubmatch(head); link != nil {
		isFile := isFileLink(link[1] != "", link[3])
		return isFile, isFile
	}
	unfinished := linkStart().MatchString(head)
	if len(head) == len(rest) {
		return unfinished, false
	}
	// So long a label is no link's, but so long a target may be a path.
	inTarget := unfinished && strings.Contains(head, "](")
	return inTarget, inTarget
}

func isWordLetter(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// hiddenPrefixAt reports whether a hidden prefix may start at an offset, and whether it surely does.
func hiddenPrefixAt(snapshot string, at int) (possible, certain bool) {
	switch first := snapshot[at]; first {
	case '!', '[':
		if snapshot[at:] == "!" {
			// After a word it ends a sentence. Elsewhere it may start an image.
			before, _ := utf8.DecodeLastRuneInString(snapshot[:at])
			return !isWordLetter(before), false
		}
		if possible, certain := fileLinkAt(snapshot[at:]); possible {
			return possible, certain
		}
	case '<':
	case 'm', 'M', 'n', 'N':
		before, _ := utf8.DecodeLastRuneInString(snapshot[:at])
		// In the middle of a line, "media:" is just a word.
		if isWordLetter(before) || first == 'm' && !startsLine(snapshot[:at]) {
			return false, false
		}
	default:
		return false, false
	}
	for _, prefix := range hiddenPrefixes {
		rest, matched := snapshot[at:], 0
		for ; rest != "" && matched < len(prefix); rest = rest[1:] {
			if unicode.ToLower(rune(rest[0])) == rune(prefix[matched]) {
				matched++
			} else if rest[0] != ' ' || matched == 0 || isWordLetter(rune(prefix[matched-1])) {
				break // spaces may stand only after a tag's opening marks
			}
		}
		if matched == len(prefix) {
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
