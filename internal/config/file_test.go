package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRewriteKeepsEverything(t *testing.T) {
	home := t.TempDir()
	options := world{ownFile: fullFile, ".sideclaw/key": "k", "RELAY": "r"}.options(t, home)
	path := filepath.Join(home, ownFile)
	file, err := ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if file.Relays["default"].Token != "${RELAY}" || file.Hub.APIKeyFile != "key" || file.API.Port.Text != "5" {
		t.Errorf("not as written: %+v", file)
	}
	for range 2 {
		if err := WriteFile(path, file); err != nil {
			t.Fatal(err)
		}
	}
	if again, err := ReadFile(path); err != nil || !cmp.Equal(file, again) {
		t.Errorf("%v\n%s", err, cmp.Diff(file, again))
	}
	if s, err := Load(options); err != nil || diff(fullSettings(), s) != "" {
		t.Errorf("%v\n%s", err, diff(fullSettings(), s))
	}
	if backup, err := os.ReadFile(path + ".bak"); string(backup) != fullFile {
		t.Errorf("the commented file was not kept: %v", err)
	}
}

func TestWriteNewFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "config.json5")
	file, err := ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	file.API.Port, file.Hub.Enabled, file.Guest.Tools = ValueOf(0), ValueOf(false), ValueOf([]string(nil))
	if err := WriteFile(path, file); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(path)
	if got := strings.Join(strings.Fields(string(data)), ""); got != `{"hub":{"enabled":false},"api":{"port":0},"guest":{"tools":[]}}` {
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
	err = WriteFile(link, File{})
	if data, _ := os.ReadFile(path); err != nil || string(data) != "{}\n" {
		t.Errorf("writing through a link: %q, %v", data, err)
	}
}

func TestReadFileRefusesWhatItWouldDrop(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.json5")
	write(t, path, `{hub: {agentNmae: "demo"}}`)
	if _, err := ReadFile(path); !strings.Contains(fmt.Sprint(err), "did you mean agentName?") {
		t.Errorf("got %v", err)
	}
}
