package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/journal"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

func TestJournalBackupWhileRunningAndStopped(t *testing.T) {
	t.Parallel()
	r, dir := rig.New(t, stage.Options{}), t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	prepareCLI(r, "journal", "backup", file("none")).expect(exitFailed, "there is no journal")
	r.Start().WaitConnected().Ask(sandbox.Task{Text: "kept"})
	r.WaitIdle()
	prepareCLI(r, "journal", "backup", file("running")).expect(0, "tasks: 1")
	prepareCLI(r, "journal", "backup", file("remote"), "--url", r.URL).expect(0, "tasks: 1")
	prepareCLI(r, "journal", "backup", file("running")).expect(exitUsage, "exists already")
	prepareCLI(r, "journal", "backup", file("no/folder")).expect(exitUsage, "cannot write in")
	readOnly := prepareCLI(r, "token").expect(0)
	prepareCLI(r, "journal", "backup", file("denied")).env("SIDECLAW_TOKEN="+readOnly).expect(exitDenied, "admin")
	prepareCLI(r, "journal", "check").expect(0, "is whole", "tasks: 1")
	prepareCLI(r, "journal", "repair").expect(exitNotNow, "stop it")
	r.Stop()
	prepareCLI(r, "journal", "backup", file("stopped")).expect(0, "tasks: 1")
	prepareCLI(r, "journal", "repair").expect(0, "nothing was changed")

	files := rig.Must(os.ReadDir(dir))(t)
	if len(files) != 3 {
		t.Fatalf("the folder holds %v", files)
	}
	for _, saved := range files {
		if mode := rig.Must(saved.Info())(t).Mode(); mode.Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %s", saved.Name(), mode)
		}
		summary := decodeJSON[journal.Summary](t, prepareCLI(r, "journal", "check", "--json", file(saved.Name())).expect(0))
		rig.Must(0, os.Rename(file(saved.Name()), filepath.Join(r.StateDir(), journal.FileName)))(t)
		restored := rig.Must(r.Start().Tasks().GetTask(r.Ctx, &pb.GetTaskRequest{Id: "1"}))(t).Task
		if r.Stop(); restored.Answer != "re: kept" || summary.Format != journal.Format {
			t.Errorf("%s: %+v with %v", saved.Name(), summary, restored)
		}
	}
}

func TestJournalCheckAndRepair(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	r.Ask(sandbox.Task{Text: "good"})
	r.Ask(sandbox.Task{Text: "SPOILED"})
	r.Stop()
	path := filepath.Join(r.StateDir(), journal.FileName)
	data := rig.Must(os.ReadFile(path))(t)
	rig.Must(0, os.WriteFile(path, bytes.ReplaceAll(data, []byte("SPOILED"), []byte("SPOILEE")), 0o600))(t)

	prepareCLI(r, "journal", "check", "--json").expect(exitFailed, "[2]", "sideclaw journal repair", "JOURNAL_FAILED")
	prepareCLI(r, "journal", "backup", filepath.Join(t.TempDir(), "copy")).expect(exitFailed, "sideclaw journal repair")
	r.Start()
	prepareCLI(r, "tasks", "list").expect(0, "good", "unknown")
	prepareCLI(r, "tasks", "get", "2").expect(exitFailed, "sideclaw journal repair")
	prepareCLI(r, "journal", "check").expect(exitFailed, "[2]")
	r.Stop()
	prepareCLI(r, "journal", "repair").expect(0, "Tasks kept: 1", "Tasks lost (1): 2", "number 3", path+".damaged-")
	prepareCLI(r, "journal", "check").expect(0, "is whole")
}
