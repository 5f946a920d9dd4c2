// Bench measures the built sideclaw and any peers, in turn in one run, and prints
// Markdown tables with ratios and goals. It reads /proc, so it runs on Linux only.
//
//	go run ./internal/test/bench -peer baseline='exec node baseline.cjs'
//
// A peer is a command line for sh. Its whole environment is PATH, a throw-away HOME,
// and the SOCIETY_AI_*, ARP_* and OPENCLAW_GATEWAY_* variables that point sideclaw at the
// sandbox. A peer that reads other names must be given them in its command line, as in
// API_URL=$SOCIETY_AI_API_URL, or it will dial its own default, which may be a live service.
//
// A peer serves the plugin's REST API on SOCIETY_AI_API_PORT. One whose command line uses
// $BENCH_SOCKET instead serves search on that Unix socket, as Society AI's official client
// does. The goals are set against the peers named "baseline" and "official".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// bench is one run: what was asked for, and the goals judged so far.
type bench struct {
	// subjects starts with sideclaw.
	subjects                  []subject
	binary, folder, a2aPlugin string
	rows                      string
	quick, overload, openclaw bool
	goals                     [][]string
}

type scenario struct {
	name string
	run  func(*bench, context.Context) error
}

func scenarios() []scenario {
	return []scenario{
		{"start", (*bench).start}, {"reconnect", (*bench).reconnect}, {"memory", (*bench).memory}, {"search", (*bench).search},
		{"throughput", (*bench).throughput}, {"lone", (*bench).lone}, {"waiting", (*bench).waiting}, {"linear", (*bench).linear},
		{"matrix", (*bench).matrix}, {"openclaw", (*bench).realGateway},
	}
}

func main() {
	log.SetFlags(log.Ltime)
	b := &bench{subjects: []subject{{name: sideclaw, command: `exec "$BENCH_BINARY" serve`}}}
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	chosen := names
	flag.Func("only", "run only these `scenarios`, of "+strings.Join(names, ","), func(list string) error {
		chosen = strings.Split(list, ",")
		if at := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); at >= 0 {
			return fmt.Errorf("there is no scenario %q", chosen[at])
		}
		b.openclaw = b.openclaw || slices.Contains(chosen, "openclaw")
		return nil
	})
	flag.Func("peer", "also measure `name=command`; may be repeated", b.addPeer)
	flag.StringVar(&b.rows, "rows", "", "in the matrix, only rows whose 'feature, interface, payload' has this `text`")
	flag.StringVar(&b.binary, "binary", "", "measure this `sideclaw` instead of building the checkout")
	flag.StringVar(&b.folder, "dir", os.TempDir(), "keep state under this `folder`; its disk sets the cost of syncing")
	flag.BoolVar(&b.quick, "quick", false, "take few samples, and at most 32 callers: a check, not a measurement")
	flag.BoolVar(&b.overload, "overload", false, "in the matrix, also offer more than the 256 MiB that sideclaw holds, which takes many minutes")
	flag.BoolVar(&b.openclaw, "openclaw", false, "also measure on a real gateway; needs node and openclaw on PATH")
	flag.StringVar(&b.a2aPlugin, "a2a-plugin", "", "on the real gateway, also measure the win4r/openclaw-a2a-gateway installed in this `folder`")
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q; quote a peer's command line", flag.Arg(0))
	}
	if err := b.run(chosen); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) addPeer(value string) error {
	name, command, _ := strings.Cut(value, "=")
	if name == "" || command == "" || slices.ContainsFunc(b.subjects, func(s subject) bool { return s.name == name }) {
		return errors.New("a peer needs a name of its own, =, and a command line")
	}
	b.subjects = append(b.subjects, subject{name, command})
	return nil
}

// run goes on after a scenario fails, and reports every failure at the end.
func (b *bench) run(chosen []string) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark reads /proc, so it needs Linux")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.folder, err = filepath.Abs(b.folder); err != nil {
		return err
	}
	if b.folder, err = os.MkdirTemp(b.folder, "bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.folder)
	if err := b.build(ctx); err != nil {
		return err
	}
	if err := b.printMachine(); err != nil {
		return err
	}
	var failures []error
	began := time.Now()
	for _, s := range scenarios() {
		if slices.Contains(chosen, s.name) && ctx.Err() == nil {
			log.Println(s.name)
			if err := s.run(b, ctx); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
				b.goals = append(b.goals, []string{"The scenario " + s.name, "it failed", "not measured"})
			}
		}
	}
	printTable("Goals", "", []string{"Goal", "Figure", "Result"}, b.goals)
	log.Println("took", time.Since(began).Round(time.Second))
	return errors.Join(append(failures, ctx.Err())...)
}

func (b *bench) build(ctx context.Context) error {
	if b.binary != "" {
		return nil
	}
	b.binary = filepath.Join(b.folder, sideclaw)
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-tags", "grpcnotrace", "-o", b.binary, "github.com/sideclaw/sideclaw/cmd/sideclaw")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("building sideclaw: %w", err)
	}
	return nil
}

// samples scales a number of samples, or a time, for a quick run.
func samples[T int | time.Duration](b *bench, full T) T {
	if b.quick {
		return max(1, full/5)
	}
	return full
}
