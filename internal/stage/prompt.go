package stage

import "strings"

// Question returns the message to answer from a prompt that sideclaw made, for scripted agents.
func Question(prompt string) string {
	_, question, _ := strings.Cut(prompt, ": the message to answer ---\n")
	return question
}

// TurnKey returns the key that a prompt gives a guest for its tools, or "".
func TurnKey(prompt string) string {
	_, rest, _ := strings.Cut(prompt, "turn_key: ")
	key, _, _ := strings.Cut(rest, "\n")
	return key
}
