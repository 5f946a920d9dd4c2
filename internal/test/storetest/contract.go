package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/task"
)

// Opener makes empty storage, and returns a function that opens it, again after each Close.
type Opener func(t *testing.T) (open func() journal.Store)

// RunContract tests all that journal.Store promises.
func RunContract(t *testing.T, newStorage Opener) {
	for name, test := range map[string]func(*subject){
		"an empty store":                  testEmpty,
		"every field is kept":             testEveryField,
		"texts are written once":          testTextsAreWrittenOnce,
		"done is final":                   testDoneIsFinal,
		"keys and conversations":          testKeys,
		"lists":                           testLists,
		"counts and states":               testCountsAndStates,
		"readers see whole batches":       testReadersSeeWholeBatches,
		"random operations, as in memory": testRandomOperations,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{t: t, open: newStorage(t)}
			s.Store = s.open()
			defer func() { s.check(s.Close()) }()
			test(s)
		})
	}
}

// subject is the store under test.
type subject struct {
	journal.Store
	t    *testing.T
	open func() journal.Store
}

func (s *subject) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *subject) restart() {
	s.check(s.Close())
	s.Store = s.open()
}

func (s *subject) put(tasks ...task.Task) {
	s.t.Helper()
	s.check(s.Write(journal.Batch{Tasks: tasks}))
}

// result is what a read returned, in a form that can be compared.
type result struct {
	Value any
	Err   error
}

func of[T any](value T, err error) result {
	if err != nil {
		return result{Err: err}
	}
	return result{Value: value}
}

func idsOf(tasks []task.Task, err error) result {
	var ids []task.ID
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	return of(ids, err)
}

// keyed keeps what Lookup promises.
func keyed(t task.Task, err error) result {
	return of(task.Task{ID: t.ID, Fingerprint: t.Fingerprint, Delivery: t.Delivery}, err)
}

// want takes a value, an error or a result.
func (s *subject) want(what string, got result, want any) {
	s.t.Helper()
	wanted := result{Value: want}
	switch want := want.(type) {
	case result:
		wanted = want
	case error:
		wanted = result{Err: want}
	}
	diff := cmp.Diff(wanted.Value, got.Value, cmpopts.EquateEmpty())
	if diff != "" || !errors.Is(got.Err, wanted.Err) {
		s.t.Fatalf("%s: error %v, want %v (-want +got):\n%s", what, got.Err, wanted.Err, diff)
	}
}

func queuedTurn(id task.ID) task.Task {
	return task.Task{
		ID: id, Kind: task.HubTask, Phase: task.PhaseQueued, Trust: task.Guest, Conversation: "c",
		Input: task.Input{Text: "question"}, Outcome: task.Outcome{State: task.Queued}, Delivery: task.Pending,
		Created: time.Now(),
	}
}

func finished(t task.Task, state task.State) task.Task {
	t.Phase, t.State, t.Delivery = task.PhaseDone, state, task.Delivered
	return t
}

func testEmpty(s *subject) {
	s.check(s.Write(journal.Batch{}))
	s.want("last id", of(s.LastID(), nil), task.ID(0))
	s.want("get", of(s.Get(1)), journal.ErrNotFound)
	s.want("lookup", of(s.Lookup("key")), journal.ErrNotFound)
	s.want("state", of(s.State("name")), journal.ErrNotFound)
	s.want("list", idsOf(s.List(journal.Query{Limit: 10})), []task.ID{})
	s.want("unfinished", idsOf(s.Unfinished()), []task.ID{})
	s.want("names", of(s.StateNames("")), []string{})
	counts, err := s.Counts(time.Now())
	s.check(err)
	counts["it can be written to"]++
}

// FullTask returns an unfinished task in which every stored field is set.
func FullTask(id task.ID) task.Task {
	at := time.Unix(1_798_900_000, 1)
	return task.Task{
		ID: id, Kind: task.FlowTurn, Phase: task.PhaseInDoubt, Network: "relay:default", Identity: "identity",
		Peer: "peer", SenderID: "sender id", Sender: "sender", Trust: task.Trusted, Conversation: "conversation",
		Agent: "agent", Lane: "lane", RemoteID: "remote", Address: []byte{0, 1, 255}, Skill: "skill",
		RequestID: "request", Key: "key", Fingerprint: "fingerprint", Nonce: "nonce", GuestKey: "guest key",
		Input: task.Input{
			Text:    strings.Repeat("größe 🦀 ", 500),
			Context: []task.Section{{Label: "label", Text: "text", FirstTurnOnly: true}},
			Files:   []task.File{{ID: "file", Name: "a.png"}},
		},
		Outcome: task.Outcome{
			State: task.Failed, Answer: strings.Repeat("answer ", 500), Reason: fault.Timeout, Error: "error",
		},
		Size: 10_000, Delivery: task.Pending, DeliveryError: "delivery error", Repeats: 2, MessageID: "message",
		Created: at, Started: at.Add(time.Second), Ended: at.Add(time.Minute),
	}
}

func testEveryField(s *subject) {
	whole := FullTask(7)
	for field, value := range reflect.ValueOf(whole.Preview()).Fields() {
		if value.IsZero() {
			s.t.Errorf("FullTask does not set %s, so nothing shows that it is stored", field.Name)
		}
	}
	s.put(whole)
	s.want("last id", of(s.LastID(), nil), whole.ID)
	s.restart()
	s.want("last id after a restart", of(s.LastID(), nil), whole.ID)
	s.want("get", of(s.Get(7)), whole)
	s.want("list", of(s.List(journal.Query{Limit: 1})), []task.Task{whole.Preview()})
	s.want("unfinished", of(s.Unfinished()), []task.Task{whole.Preview()})
}

func testTextsAreWrittenOnce(s *subject) {
	whole := queuedTurn(1)
	whole.Input = FullTask(1).Input
	s.put(whole)
	next := whole.Preview()
	next.Phase, next.State, next.Answer = task.PhaseReady, task.Completed, strings.Repeat("long ", 1000)
	s.put(next)
	s.put(finished(next.Preview(), task.Completed))
	whole.Answer = next.Answer
	s.want("get", of(s.Get(1)), finished(whole, task.Completed))
}

func testDoneIsFinal(s *subject) {
	done := finished(queuedTurn(1), task.Failed)
	s.put(done)
	s.put(done, queuedTurn(1))
	s.want("get", of(s.Get(1)), done)
	s.want("list", idsOf(s.List(journal.Query{Limit: 10})), []task.ID{1})
	s.want("unfinished", idsOf(s.Unfinished()), []task.ID{})
}

func testKeys(s *subject) {
	first, second, post := queuedTurn(1), queuedTurn(2), queuedTurn(3)
	first.Key, first.Fingerprint = strings.Repeat("long key ", 10_000), "f"
	post.Kind, post.Conversation = task.Post, "of a post"
	conversation := task.ConversationKey("c")
	s.put(first, second)
	s.want("a key", keyed(s.Lookup(first.Key)), keyed(first, nil))
	s.want("no key", keyed(s.Lookup("")), journal.ErrNotFound)

	first = finished(first, task.Failed)
	s.put(first, finished(post, task.Completed))
	s.want("a key after a change", keyed(s.Lookup(first.Key)), keyed(first, nil))
	s.want("after a failed turn", keyed(s.Lookup(conversation)), journal.ErrNotFound)
	s.want("after a post", keyed(s.Lookup(task.ConversationKey(post.Conversation))), journal.ErrNotFound)

	second = finished(second, task.Completed)
	s.put(second)
	s.restart()
	s.want("after a completed turn", keyed(s.Lookup(conversation)), keyed(second, nil))

	released := queuedTurn(4)
	released.Key = "released"
	s.put(released)
	s.put(queuedTurn(4))
	s.want("a key that its task gave up", keyed(s.Lookup(released.Key)), journal.ErrNotFound)
}

func testLists(s *subject) {
	post := finished(queuedTurn(3), task.Completed)
	post.Kind = task.Post
	s.put(queuedTurn(4), queuedTurn(1), queuedTurn(2), post)
	s.put(finished(queuedTurn(2), task.Failed))
	for _, c := range []struct {
		query journal.Query
		want  []task.ID
	}{
		{journal.Query{Limit: 9}, []task.ID{4, 3, 2, 1}},
		{journal.Query{Limit: 2}, []task.ID{4, 3}},
		{journal.Query{Limit: 9, Before: 3}, []task.ID{2, 1}},
		{journal.Query{Limit: 9, Kinds: []task.Kind{task.Post, task.Post}}, []task.ID{3}},
		{journal.Query{Limit: 9, States: []task.State{task.Queued}}, []task.ID{4, 1}},
		{journal.Query{Limit: 9, Kinds: []task.Kind{task.Post}, States: []task.State{task.Failed}}, nil},
	} {
		s.want(fmt.Sprintf("%+v", c.query), idsOf(s.List(c.query)), c.want)
	}
	s.want("unfinished", idsOf(s.Unfinished()), []task.ID{1, 4})
}

func today() time.Time { return time.Now().UTC().Truncate(24 * time.Hour) }

func testCountsAndStates(s *subject) {
	day := today()
	tomorrow := day.AddDate(0, 0, 1)
	s.check(s.Write(journal.Batch{
		Counts: map[journal.Counter]int{{Day: day, Name: "a"}: 1, {Day: day, Name: "b"}: 2, {Day: tomorrow, Name: "a"}: 3},
		States: map[string][]byte{"x/2": {2}, "x/1": {1}, "x/3": {3}, "y/1": {}},
	}))
	s.check(s.Write(journal.Batch{
		Counts: map[journal.Counter]int{{Day: day, Name: "a"}: 5},
		States: map[string][]byte{"x/2": {4}, "x/3": nil, "never written": nil},
	}))
	s.restart()
	s.want("counts", of(s.Counts(day)), map[string]int{"a": 5, "b": 2})
	s.want("another day's counts", of(s.Counts(tomorrow)), map[string]int{"a": 3})
	s.want("a replaced state", of(s.State("x/2")), []byte{4})
	s.want("an empty state", of(s.State("y/1")), []byte{})
	s.want("a deleted state", of(s.State("x/3")), journal.ErrNotFound)
	s.want("names", of(s.StateNames("x/")), []string{"1", "2"})
}

func testReadersSeeWholeBatches(s *subject) {
	var readers sync.WaitGroup
	defer readers.Wait()
	written := make(chan struct{})
	defer close(written)
	readers.Go(func() {
		for {
			tasks, err := s.List(journal.Query{Limit: 1000})
			if err != nil || len(tasks)%2 != 0 {
				s.t.Errorf("tasks are written in pairs, and a reader saw %d: %v", len(tasks), err)
				return
			}
			select {
			case <-written:
				return
			default:
			}
		}
	})
	for id := task.ID(1); id < 40; id += 2 {
		s.put(queuedTurn(id), queuedTurn(id+1))
	}
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// RandomBatch returns new tasks, changes of what the store holds, counts and states.
func RandomBatch(random *rand.Rand, store journal.Store) journal.Batch {
	text := func() string {
		return strings.Repeat(fmt.Sprint(random.IntN(100), "ü "), pick(random, 0, 1, 20, 1000))
	}
	batch := journal.Batch{
		Counts: map[journal.Counter]int{{Day: today(), Name: pick(random, "a", "b", "c")}: random.IntN(100)},
		States: map[string][]byte{fmt.Sprint("s/", random.IntN(5)): pick(random, nil, []byte(text()))},
	}
	candidates, _ := store.Unfinished()
	for i := range random.IntN(5) {
		t := queuedTurn(store.LastID() + 1 + task.ID(i))
		t.Kind, t.Trust = pick(random, task.Kinds...), pick(random, task.Owner, task.Trusted, task.Guest)
		t.Key, t.Fingerprint = pick(random, "", "key"+t.ID.String()), t.ID.String()
		t.Conversation, t.Input.Text = fmt.Sprint(random.IntN(10)), text()
		t.Size = t.Input.Size()
		candidates = append(candidates, t)
	}
	for _, t := range candidates {
		switch isNew := t.ID > store.LastID(); {
		case random.IntN(3) != 0 && !isNew:
			continue
		case t.State.IsOutcome():
			t.Phase, t.Delivery = task.PhaseDone, pick(random, task.Delivered, task.Dropped)
		case random.IntN(2) == 0:
			t.Phase, t.State, t.Answer = task.PhaseReady, pick(random, task.States[2:]...), text()
			t.Size += len(t.Answer)
		case !isNew:
			t.Phase, t.State = task.PhaseRunning, task.Working
		}
		batch.Tasks = append(batch.Tasks, t)
	}
	return batch
}

func testRandomOperations(s *subject) {
	random, model := rand.New(rand.NewPCG(1, 2)), NewMemory()
	for round := range 200 {
		batch := RandomBatch(random, model)
		s.check(model.Write(batch))
		for range pick(random, 1, 1, 1, 2) {
			s.check(s.Write(batch))
		}
		if round%50 == 49 {
			s.restart()
		}
		id := task.ID(random.IntN(int(model.LastID()) + 2))
		key := pick(random, "key"+id.String(), task.ConversationKey(fmt.Sprint(random.IntN(10))))
		state := fmt.Sprint("s/", random.IntN(5))
		query := journal.Query{
			Kinds: task.Kinds[:random.IntN(3)], States: task.States[1 : 1+random.IntN(3)],
			Before: pick(random, 0, id), Limit: 1 + random.IntN(30),
		}
		s.want("last id", of(s.LastID(), nil), model.LastID())
		s.want("task "+id.String(), of(s.Get(id)), of(model.Get(id)))
		s.want(key, keyed(s.Lookup(key)), keyed(model.Lookup(key)))
		s.want(fmt.Sprintf("%+v", query), of(s.List(query)), of(model.List(query)))
		s.want("unfinished", of(s.Unfinished()), of(model.Unfinished()))
		s.want("counts", of(s.Counts(today())), of(model.Counts(today())))
		s.want(state, of(s.State(state)), of(model.State(state)))
		s.want("names", of(s.StateNames("s/")), of(model.StateNames("s/")))
	}
}
