package reply

import (
	"strings"
)

// maxNarrationBytes is above any remark on the next step, and below most answers that hide among such words.
const maxNarrationBytes = 200

// Length cannot tell narration from an answer: "Let me look." is longer than "It is 42.". So only
// known turns of phrase count, with no second clause. Posting a remark costs less than losing an answer.
const (
	filler = `(?:ok(?:ay)?|sure(?: thing)?|alright|right|great|good(?: question)?|got it|on it|hmm+|now|first|next|then|` +
		`(?:just )?(?:one|a) (?:moment|second|sec)(?: please)?|hold on|hang on|working on it)`
	intent = `(?:let me|let['’]s|i['’]ll|i will|i['’]m going to|i am going to|i need to|i should)(?: (?:just|quickly|first|now|also|go|try to))*`
	step   = `(?:check|double-check|look|take a (?:\w+ )?look|have a look|see|search|find|fetch|grab|pull up|read|run|verify|` +
		`ask|query|inspect|investigate|dig|think|calculate|compute|delegate|spawn|load|browse|research|save)`
	ongoing = `(?:(?:i['’]m|i am) (?:now )?)?(?:checking|looking|searching|fetching|reading|asking|verifying|investigating|delegating)`
	started = `i(?: have|['’]ve)? (?:started (?:on |work on )?(?:it|that|this)|(?:started|spawned) a sub-?agent)`
	// object is what the step is about: a few words, and no number.
	object = `(?: [\pL'’-]+)`
	remark = `(?:` + filler + `|` + intent + ` ` + step + object + `{0,6}|` + ongoing + object + `{0,3}|` + started + `)`
)

var (
	narration = lazyRegexp(`(?i)^(?:` + remark + `(?:[.!,:…—–]+\s*| [—–-] |$))+$`)
	// statement finds the words with which such a phrase goes on to say or promise something.
	statement = lazyRegexp(`(?i)\b(?:is|are|was|were|costs|takes|shows|gives|and|but|because|since|although|` +
		`later|tonight|tomorrow|week|month|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b`)
	acknowledgement = lazyRegexp(`(?i)^(?:ok(?:ay)?|done|all done|saved|noted|sent|finished)[.!]*$`)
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
