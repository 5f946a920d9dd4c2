package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestALineIsReadBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	if _, err := URL(dir); !errors.Is(err, fs.ErrNotExist) || Token(dir) != "" {
		t.Errorf("an empty folder gave the error %v and the token %q", err, Token(dir))
	}
	if err := errors.Join(WriteLine(dir, URLFile, "http://127.0.0.1:1"), WriteLine(dir, TokenFile, "abc")); err != nil {
		t.Fatal(err)
	}
	url, err := URL(dir)
	if err != nil || url != "http://127.0.0.1:1" || Token(dir) != "abc" {
		t.Errorf("got %q, %q and %v", url, Token(dir), err)
	}
}

func TestAReplacedFileIsPrivateAndLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, TokenFile)
	if err := errors.Join(os.WriteFile(path, []byte("a longer, older token"), 0o644), WriteFile(path, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) != 1 || Token(dir) != "new" {
		t.Fatalf("the folder holds %v, and the token is %q", entries, Token(dir))
	}
	info, _ := entries[0].Info()
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
}
