package task

import "time"

// Input is what a sender gave.
type Input struct {
	// Text is the message to answer.
	Text    string
	Context []Section
	Files   []File
}

// Size is about how many bytes the input holds.
func (in Input) Size() int {
	size := len(in.Text)
	for _, section := range in.Context {
		size += len(section.Label) + len(section.Text)
	}
	for _, file := range in.Files {
		size += len(file.ID) + len(file.Name)
	}
	return size
}

// Section is a piece of remote text that goes before the message in a prompt.
type Section struct {
	// Label is sideclaw's own wording, never remote text.
	Label string
	Text  string
	// FirstTurnOnly keeps standing context from being repeated on every turn.
	FirstTurnOnly bool
}

// File is an attachment by reference.
type File struct{ ID, Name string }

// Image is an attachment that the model can look at.
type Image struct {
	Name, MIMEType string
	Data           []byte
}

// Briefing is what a network adds to a task when its turn starts.
type Briefing struct {
	// Intro is sideclaw's own wording of the situation, never remote text.
	Intro   string
	Context []Section
	Images  []Image
}

// RunIDPrefix starts every RunID.
const RunIDPrefix = "sideclaw-"

// Turn is one run of the agent.
type Turn struct {
	// RunID is the same every time this turn is attempted.
	RunID        string
	Conversation string
	Trust        Trust
	// Agent is the OpenClaw agent that runs it.
	Agent string
	// Timeout is how long the bridge will wait for it.
	Timeout time.Duration
	// MayHaveStarted says that the gateway may already have this run.
	MayHaveStarted bool
	// SkipNarration leaves remarks such as "Let me look." out of the answer.
	SkipNarration bool
	// Prompt builds the message. It is called only if the run must be sent,
	// and with a recap only if the session lacks the conversation's history.
	Prompt func(*Recap) (string, []Image)
	// OnText receives the answer as it is written. It must not block.
	OnText func(delta string)
}

// Recap is what a conversation takes along to a session that has none of its history.
type Recap struct {
	// Turns are the last ones that were answered, oldest first.
	Turns []Exchange
}

// Exchange is an earlier turn as the agent's session holds it.
type Exchange struct{ Prompt, Answer string }
