package skill

import (
	"os"
	"path/filepath"
	"testing"
)

func TestInstallKeepsOnlyWhatTheUserChanged(t *testing.T) {
	dir := t.TempDir()
	install := func(options Options, want State) {
		t.Helper()
		if found, err := Install(dir, options); found != want || err != nil {
			t.Fatalf("Install found %v, %v; want %v", found, err, want)
		}
	}
	install(Options{}, Missing)
	install(Options{}, Current)
	moved := Options{StateDir: "/elsewhere"}
	install(moved, Outdated)
	install(moved, Current)

	guide := filepath.Join(dir, Name, "SKILL.md")
	if err := os.Remove(guide); err != nil {
		t.Fatal(err)
	}
	install(moved, Outdated)
	if found, _ := Check(Folder(dir), moved); found != Current {
		t.Errorf("given the skill's own folder, Check found %v", found)
	}

	if err := os.WriteFile(guide, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	install(Options{}, Changed)
	if kept, _ := os.ReadFile(guide); string(kept) != "mine" {
		t.Errorf("the user's file became %q", kept)
	}
}
