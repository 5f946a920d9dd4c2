package config_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideclaw/sideclaw/internal/config"
)

func TestRewriteKeepsEverything(t *testing.T) {
	home := t.TempDir()
	options := world{ownFile: fullFile, ".sideclaw/key": "k", "RELAY": "r"}.options(t, home)
	path := filepath.Join(home, ownFile)
	draft := config.Gather(options, nil)
	file := draft.File
	if len(draft.Problems) > 0 || !file.Equal(draft.Saved) {
		t.Errorf("%v\n%s", draft.Problems, cmp.Diff(draft.Saved, file))
	}
	if file.Get([]string{"relays", "default"}, "token") != "${RELAY}" || file.Get([]string{"hub"}, "apiKeyFile") != "key" {
		t.Errorf("not as written: %+v", file)
	}
	for range 2 {
		if err := file.Write(path); err != nil {
			t.Fatal(err)
		}
	}
	if s, err := load(options); err != nil || diff(fullSettings(), s) != "" {
		t.Errorf("%v\n%s", err, diff(fullSettings(), s))
	}
	if backup, err := os.ReadFile(path + ".bak"); string(backup) != fullFile {
		t.Errorf("the commented file was not kept: %v", err)
	}
}

func TestWriteNewFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "config.json5")
	file := config.File{}
	file.Set(0, []string{"api"}, "port")
	file.Set([]string{}, []string{"guest"}, "tools")
	if err := file.Write(path); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	if got := strings.Join(strings.Fields(string(data)), ""); got != `{"api":{"port":0},"guest":{"tools":[]}}` {
		t.Errorf("wrote %s", got)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
	if runtime.GOOS == "windows" {
		return
	}
	for path, want := range map[string]os.FileMode{dir: 0o700, path: 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	link := filepath.Join(dir, "link")
	if err := os.Symlink(path, link); err != nil {
		t.Fatal(err)
	}
	err := config.File{}.Write(link)
	if data, _ := os.ReadFile(path); err != nil || string(data) != "{}\n" {
		t.Errorf("writing through a link: %q, %v", data, err)
	}
}
