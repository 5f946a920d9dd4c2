package realclaw

import "syscall"

// dieWithParent keeps a test that panics or times out from leaving a gateway behind.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
