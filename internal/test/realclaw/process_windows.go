package realclaw

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return nil }

func killTree(root *os.Process) { _ = root.Kill() }
