//go:build unix && !linux

package realclaw

import "syscall"

// dieWithParent has no portable form outside Linux.
func dieWithParent(*syscall.SysProcAttr) {}
