package task

// Phase is where a task stands in the bridge's state machine. State and Delivery are what the API shows of it.
type Phase string

// The phases. docs/architecture.md has the diagram.
const (
	// PhaseNew is a task that has not entered the machine.
	PhaseNew Phase = ""
	// PhaseQueued waits for a slot. The gateway has never heard of it.
	PhaseQueued Phase = "queued"
	// PhaseRunning holds a slot.
	PhaseRunning Phase = "running"
	// PhaseInterrupted was running when sideclaw stopped, and waits for a slot to rejoin its run.
	PhaseInterrupted Phase = "interrupted"
	// PhaseStopping has its outcome, and a run that is being aborted.
	PhaseStopping Phase = "stopping"
	// PhaseDelegating waits for another agent's result.
	PhaseDelegating Phase = "delegating"
	// PhaseReady has an outcome that has not reached the network.
	PhaseReady Phase = "ready"
	// PhaseSending has a try at delivery under way, and no earlier one can have arrived.
	PhaseSending Phase = "sending"
	// PhaseInDoubt has had a try that may have arrived.
	PhaseInDoubt Phase = "in_doubt"
	// PhaseDone is the end.
	PhaseDone Phase = "done"
)
