package journal

import (
	"errors"
	"io"
	"time"

	"github.com/sideclaw/sideclaw/internal/task"
)

// ErrNotFound says that no such task, key or state is kept.
var ErrNotFound = errors.New("not in the journal")

// Store is what the bridge needs of storage. The bridge writes from one goroutine, and reads from any meanwhile.
// internal/test/storetest holds the contract that every implementation must pass.
type Store interface {
	// Write applies all of a batch or none of it, and returns once it is durable. An empty batch shows whether
	// anything can be written. After an error the batch may have been applied all the same, and may be written again.
	Write(batch Batch) error

	// LastID is the highest id ever written.
	LastID() task.ID
	// Get returns a task with its whole texts.
	Get(id task.ID) (task.Task, error)
	// Lookup returns a preview of the task that has a Key, or of a conversation's last completed turn.
	// A key may outlive its task, and only ID, Fingerprint and Delivery are then set.
	Lookup(key string) (task.Task, error)
	// List returns previews, newest first.
	List(query Query) ([]task.Task, error)
	// Unfinished returns previews of the tasks that are not done, oldest first.
	Unfinished() ([]task.Task, error)
	// Counts returns a day's counts by name.
	Counts(day time.Time) (map[string]int, error)
	// State returns what was last written under a name.
	State(name string) ([]byte, error)
	// StateNames returns the rest of every state's name that starts with prefix.
	StateNames(prefix string) ([]string, error)

	io.Closer
}

// Batch is a set of changes.
type Batch struct {
	// Tasks are new or changed. A task's Input is kept from its first write, and its Answer from the first that has
	// one, so later writes need only carry previews. A task that is written as done is final.
	Tasks []task.Task
	// Counts replace those of the same day and name.
	Counts map[Counter]int
	// States replace those of the same name. A nil value deletes one.
	States map[string][]byte
}

// Counter names one of a day's counts.
type Counter struct {
	// Day is midnight, UTC.
	Day  time.Time
	Name string
}

// Query selects a page of tasks. An empty list of kinds or states means all.
type Query struct {
	Kinds  []task.Kind
	States []task.State
	// Before, if not 0, keeps only older tasks.
	Before task.ID
	Limit  int
}
