package reply

import (
	"regexp"
	"strings"
	"sync"
)

// maxNarrationBytes is above any remark on the next step, and below most answers that hide among such words.
const maxNarrationBytes = 200

// Length cannot tell narration from an answer: "Let me look." is longer than "It is 42.". So only
// known turns of phrase count, with no second clause. Posting a remark costs less than losing an answer.
const (
	filler = `(?:ok(?:ay)?|sure(?: thing)?|alright|right|great|good(?: question)?|got it|on it|hmm+|now|first|next|then|` +
		`(?:just )?(?:one|a) (?:moment|second|sec)(?: please)?|hold on|hang on|working on it)`
	intent = `(?:let me|let['’]s|i['’]ll|i will|i['’]m going to|i am going to|i need to|i should)(?: (?:just|quickly|first|now|also|go|try to))*`
	step   = `(?:check|double-check|look|take a (?:\w+ )?look|have a look|see|search|find|fetch|get|grab|pull|read|open|run|try|verify|confirm|` +
		`ask|query|inspect|review|investigate|dig|think|work|calculate|compute|delegate|spawn|start|call|load|list|browse|research|save|wait)`
	ongoing = `(?:(?:i['’]m|i am) (?:now )?)?(?:checking|looking|searching|fetching|reading|asking|verifying|investigating|delegating|spawning|waiting)`
	started = `i(?: have|['’]ve)? (?:started|spawned|asked|delegated)`
	clause  = `(?: [^.!?,;:—–\n…]*)?`
	remark  = `(?:` + filler + `|(?:` + intent + ` ` + step + `|` + ongoing + `|` + started + `)` + clause + `)`
)

var (
	narration = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(?:` + remark + `(?:[.!,:…—–]+\s*| [—–-] |$))+$`)
	})
	// statement finds the verb of "Checking is free." and the reason in "I'll wait because it is down."
	statement = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^\w+ing\b.* (?:is|are|was|costs|takes|shows|gives)\b|\b(?:because|but|since|although|and (?:it|he|she|they))\b`)
	})
	acknowledgement = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(?:ok(?:ay)?|done|all done|saved|noted|sent|finished)[.!]*$`)
	})
)

func isNarration(words string) bool {
	return len(words) <= maxNarrationBytes && narration().MatchString(words) && !statement().MatchString(words)
}

// withoutNarration drops the messages that only announce a step, and those that the last one repeats.
func withoutNarration(said []Message) (kept []Message) {
	if len(said) == 0 {
		return nil
	}
	last := said[len(said)-1]
	for _, message := range said[:len(said)-1] {
		repeated := last.Text == message.Text || strings.HasPrefix(last.Text, message.Text+"\n") || strings.HasPrefix(last.Text, message.Text+" ")
		// "Done." means little without the remark on what was done.
		if !repeated && (!isNarration(message.Text) || acknowledgement().MatchString(last.Text)) {
			kept = append(kept, message)
		}
	}
	if last.BeforeTool && isNarration(last.Text) {
		return kept
	}
	return append(kept, last)
}
