//go:build unix

package journal

import (
	"os"
	"syscall"
)

// copyOwner gives the file at path the owner of the one at like, so that a repair by root leaves it usable.
func copyOwner(path, like string) error {
	info, err := os.Stat(like)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
