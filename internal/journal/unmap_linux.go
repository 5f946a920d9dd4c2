package journal

import (
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// unmapPages takes the file's pages out of the process's resident memory, which
// would otherwise grow to the size of the journal. They stay in the page cache.
// Only the writer may call it, since only a commit moves the map.
func (j *Journal) unmapPages() {
	_ = j.view(func(tx *bolt.Tx) error {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, j.db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
		return nil
	})
}
