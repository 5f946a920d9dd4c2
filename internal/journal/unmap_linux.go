package journal

import (
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// unmapPages takes the file's pages out of the process's resident memory, which
// would otherwise grow to the size of the journal. They stay in the page cache.
func unmapPages(tx *bolt.Tx) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
}
