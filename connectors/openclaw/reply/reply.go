// Package reply makes one answer out of everything that an agent wrote in a turn, and streams it meanwhile.
// It takes out what is not for the sender, and names what cannot be sent.
package reply

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	separator     = "\n\n"
	cutOffNotice  = "[The answer was cut off at a length limit.]"
	missingNotice = "[Work that the agent started has ended without a result.]"
)

// Message is one text of the agent's. A turn has one more after each tool call and each sub-agent's result.
type Message struct {
	Text string
	// Files are the paths, names or URLs of its attachments.
	Files []string
	// Raw says that Text may still hold reasoning and reply tags.
	Raw bool
	// BeforeTool says that a tool call followed, so the agent had not finished.
	BeforeTool bool
	// CutOff says that the end of the text is missing.
	CutOff bool
}

// Extend adds the next block of the same message. A block can end in mid-sentence, as one with a citation does.
func (m *Message) Extend(next Message) {
	last, _ := utf8.DecodeLastRuneInString(m.Text)
	first, _ := utf8.DecodeRuneInString(next.Text)
	gap := " "
	switch {
	case m.Text == "" || next.Text == "" || unicode.IsSpace(last) || unicode.IsSpace(first) || strings.ContainsRune(",.;:!?)", first):
		gap = ""
	case strings.ContainsRune(".!?", last):
		gap = separator
	}
	m.Text, m.Files = m.Text+gap+next.Text, append(m.Files, next.Files...)
	m.BeforeTool, m.CutOff = next.BeforeTool, m.CutOff || next.CutOff
}

// Reply is what an agent produced in one turn.
type Reply struct {
	Messages []Message
	// Files are attachments that belong to no message.
	Files []string
	// ResultMissing says that a sub-agent left no result, and the agent said nothing of that.
	ResultMissing bool
}

// Text is the answer to send, or "" for silence. With skipNarration it leaves out remarks such as "Let me look."
func (r Reply) Text(skipNarration bool) string {
	var said []Message
	var files []string
	cutOff := false
	for _, message := range r.Messages {
		var inText []string
		if message.Raw {
			message.Text = withoutMarkup(message.Text)
		}
		message.Text, inText = clean(message.Text)
		files = slices.Concat(files, message.Files, inText)
		cutOff = cutOff || message.CutOff
		// After its restart the gateway can ask twice for the same answer.
		repeated := len(said) > 0 && !message.BeforeTool && said[len(said)-1].Text == message.Text && !said[len(said)-1].BeforeTool
		if message.Text != "" && !repeated {
			said = append(said, message)
		}
	}
	if skipNarration {
		said = withoutNarration(said)
	}
	var parts []string
	for _, message := range said {
		parts = append(parts, message.Text)
	}
	if cutOff {
		parts = append(parts, cutOffNotice)
	}
	if r.ResultMissing && len(parts) > 0 {
		parts = append(parts, missingNotice)
	}
	parts = append(parts, describeFiles(append(files, r.Files...))...)
	return strings.Join(parts, separator)
}

// clean takes the references to files and the word of silence out of a text.
func clean(words string) (rest string, files []string) {
	words, files = withoutFiles(words)
	return strings.TrimSpace(withoutSilence(words)), files
}
