//go:build unix

package journal_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sideclaw/sideclaw/internal/journal"
)

func TestARepairKeepsTheJournalsLinkAndOwner(t *testing.T) {
	dir, target := t.TempDir(), filepath.Join(t.TempDir(), "elsewhere.db")
	link, owner := filepath.Join(dir, journal.FileName), os.Geteuid()
	if owner == 0 {
		owner = 1234
	}
	check(t, os.WriteFile(target, []byte("not a journal"), 0o600))
	check(t, os.Chown(target, owner, -1))
	check(t, os.Symlink(target, link))
	_, err := journal.Repair(dir)
	check(t, err)
	_, err = journal.Check(target)
	check(t, err)
	info, err := os.Stat(link)
	check(t, err)
	if leadsTo, _ := os.Readlink(link); leadsTo != target || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("the link leads to %q, which belongs to %d", leadsTo, info.Sys().(*syscall.Stat_t).Uid)
	}
}
