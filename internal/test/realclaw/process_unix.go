//go:build unix

package realclaw

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attr)
	return attr
}

// killTree kills the gateway's group, then the descendants that it put in
// groups of their own. Without ps, those are left to notice and exit.
func killTree(root *os.Process) {
	children := map[int][]int{}
	table, _ := exec.CommandContext(context.Background(), "ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	for line := range strings.Lines(string(table)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	_ = syscall.Kill(-root.Pid, syscall.SIGKILL)
	for doomed := children[root.Pid]; len(doomed) > 0; doomed = append(doomed[1:], children[doomed[0]]...) {
		_ = syscall.Kill(doomed[0], syscall.SIGKILL)
	}
}
