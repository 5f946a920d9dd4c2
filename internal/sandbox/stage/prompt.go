package stage

import "strings"

// Question returns the message to answer from a prompt that sideclaw made, for scripted agents.
func Question(prompt string) string {
	return afterLast(prompt, ": the message to answer ---\n")
}

// TurnKey returns the key that a prompt gives a guest for its tools, or "".
func TurnKey(prompt string) string {
	key, _, _ := strings.Cut(afterLast(prompt, "turn_key: "), "\n")
	return key
}

// afterLast looks from the end, since a model sees a turn that it left unanswered together with the next.
func afterLast(prompt, mark string) string {
	if at := strings.LastIndex(prompt, mark); at >= 0 {
		return prompt[at+len(mark):]
	}
	return ""
}
