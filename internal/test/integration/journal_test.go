package integration_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/sidecar"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func tasksInBackup(t *testing.T, data []byte) int {
	path := filepath.Join(t.TempDir(), "backup")
	rig.Must(0, os.WriteFile(path, data, 0o600))(t)
	return rig.Must(journal.Check(path))(t).Tasks
}

func TestASlowBackupHoldsUpNoTask(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, says("ok"))
	ask := func(count int) {
		for range count {
			equal(t, "a large task", r.Ask(sandbox.Task{Owner: true, Text: strings.Repeat("x", 3<<20)}).State, "completed")
		}
	}
	ask(7) // more than gRPC buffers
	backups := pb.NewJournalServiceClient(r.Conn)
	stream := rig.Must(backups.BackupJournal(r.Ctx, &pb.BackupJournalRequest{}))(t)
	chunk, err := stream.Recv()
	_, second := rig.Must(backups.BackupJournal(r.Ctx, &pb.BackupJournalRequest{}))(t).Recv()
	equal(t, "a second backup meanwhile", status.Code(second), codes.ResourceExhausted)
	ask(5) // the file's memory map must grow

	var data []byte
	size := chunk.GetSize()
	for ; err == nil; chunk, err = stream.Recv() {
		data = append(data, chunk.Data...)
	}
	equal(t, "the stream's end", err, io.EOF)
	equal(t, "the size", int64(len(data)), size)
	equal(t, "tasks in the copy", tasksInBackup(t, data), 7)
}

func TestABackupOverREST(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Ask(sandbox.Task{Text: strings.Repeat("x", 600_000)})
	code, body := r.REST("POST", "/api/journal/backup", "")
	equal(t, "the status", code, 200)
	var data []byte
	for line := range strings.Lines(body) {
		var chunk struct{ Result struct{ Data []byte } }
		rig.Must(0, json.Unmarshal([]byte(line), &chunk))(t)
		data = append(data, chunk.Result.Data...)
	}
	equal(t, "tasks in the copy", tasksInBackup(t, data), 1)
}

func TestAfterARepairNoMentionIsAnsweredAgain(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Channel.Say("pat", at+"once")
	r.Post(1)
	r.WaitIdle()
	r.Stop()
	// Everything that remembers the mention is lost, while the relay's cursors still lead back to it.
	path := filepath.Join(r.StateDir(), journal.FileName)
	data := rig.Must(os.ReadFile(path))(t)
	spoil := strings.NewReplacer("delivered", "deliverec", "pending", "pendinf")
	rig.Must(0, os.WriteFile(path, []byte(spoil.Replace(string(data))), 0o600))(t)
	if _, err := sidecar.Start(sidecar.Options{Settings: r.Settings()}); !errors.Is(err, journal.ErrDamaged) {
		t.Fatalf("a start on the damaged journal: %v", err)
	}
	equal(t, "tasks kept", rig.Must(journal.Repair(r.StateDir()))(t).Kept, 0)

	r.Start().WaitConnected()
	attempts := r.Relay.Attempts()
	r.Relay.Cut() // which has it look for missed mentions
	r.Until("redialled", func() bool { return r.Relay.Attempts() > attempts })
	settle(r.WaitConnected())
	equal(t, "the posts", strings.Join(posts(r), "|"), "re: "+at+"once|re: "+at+"last")
	equal(t, "the next task's id", r.WaitTask("recorded", withText(at+"last")).Id, "2")
}
