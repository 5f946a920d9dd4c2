package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/prometheus/procfs"
)

// process is a running command and its descendants.
type process struct {
	command *exec.Cmd
	exited  chan struct{}
	logPath string
}

type memory struct{ resident, anonymous uint64 }

func startProcess(line string, env []string, logPath string) (*process, error) {
	output, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &process{exec.Command("sh", "-c", line), make(chan struct{}), logPath}
	p.command.Env, p.command.Stdout, p.command.Stderr = env, output, output
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// tree is empty once the command has exited, since its id may be another's by then.
func (p *process) tree() (tree []procfs.Proc) {
	select {
	case <-p.exited:
		return nil
	default:
	}
	children := map[int][]procfs.Proc{}
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if proc.PID == p.command.Process.Pid {
			tree = append(tree, proc)
		} else if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], proc)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree
}

func (p *process) memory() (sum memory) {
	for _, proc := range p.tree() {
		status, _ := proc.NewStatus()
		sum.resident += status.VmRSS
		sum.anonymous += status.RssAnon
	}
	return sum
}

// cpu is the time that the living threads have run. The scheduler counts nanoseconds, where /proc/pid/stat has 10 ms ticks.
func (p *process) cpu() (sum time.Duration) {
	for _, proc := range p.tree() {
		threads, _ := procfs.AllThreads(proc.PID)
		for _, thread := range threads {
			stat, _ := thread.Schedstat()
			sum += time.Duration(stat.RunningNanoseconds)
		}
	}
	return sum
}

func (p *process) kill() {
	for _, proc := range p.tree() {
		if found, err := os.FindProcess(proc.PID); err == nil {
			_ = found.Kill()
		}
	}
	<-p.exited
}

// explain adds the end of the command's output to an error.
func (p *process) explain(err error) error {
	output, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("%w; its last output:\n%s", err, output[max(0, len(output)-2000):])
}
