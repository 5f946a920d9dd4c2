package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

const none = "–"

func printTable(title, note string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n## %s\n\n", title)
	if note != "" {
		fmt.Printf("%s\n\n", note)
	}
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		for i := range header {
			cell := none
			if i < len(row) {
				cell = strings.NewReplacer("|", `\|`, "\n", " ").Replace(row[i])
			}
			fmt.Printf("| %s ", cell)
		}
		fmt.Println("|")
	}
}

func (b *bench) printMachine() error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	model := runtime.GOARCH
	cpus, _ := os.ReadFile("/proc/cpuinfo") // procfs reads it only in Linux builds
	if name := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); name != nil {
		model = string(name[1])
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return err
	}
	sync, err := syncTime(b.folder)
	if err != nil {
		return err
	}
	fmt.Printf("%d cores (%s), load average %.1f at the start, %s to write and sync 4 KB, %s. The callers and the sandbox share those cores.\n",
		runtime.NumCPU(), model, load.Load1, duration(sync), runtime.Version())
	if b.quick {
		fmt.Println("\nThis is a quick run: its figures are rough.")
	}
	return nil
}

func syncTime(folder string) (time.Duration, error) {
	file, err := os.Create(filepath.Join(folder, "sync"))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var times []time.Duration
	for i := 0; i < 51 && err == nil; i++ {
		began := time.Now()
		if _, err = file.WriteAt(make([]byte, 4096), 0); err == nil {
			err = file.Sync()
		}
		times = append(times, time.Since(began))
	}
	return median(times), err
}

// goal records a goal that needs no peer.
func (b *bench) goal(name, figure string, met bool) {
	result := "**missed**"
	if met {
		result = "met"
	}
	b.goals = append(b.goals, []string{name, figure, result})
}

// goalAgainst records a goal that a peer's cost be at least factor times sideclaw's. A cost of 0 was not measured.
func goalAgainst[T number](b *bench, name string, factor float64, own, peer T, format func(T) string) {
	if own == 0 || peer == 0 {
		b.goals = append(b.goals, []string{name, none, "not measured"})
		return
	}
	b.goal(name, fmt.Sprintf("%s against %s (%s)", format(own), format(peer), ratio(peer, own)), float64(peer) >= factor*float64(own))
}

type number interface {
	~int | ~int64 | ~uint64 | ~float64
}

// percentile uses the nearest rank.
func percentile[T number](values []T, percent int) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

func median[T number](values []T) T { return percentile(values, 50) }

// figure keeps three significant digits, and all before the point.
func figure(value float64) string {
	if value <= 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(value)))), 64)
}

func ratio[T number](value, base T) string {
	if value == 0 || base == 0 {
		return none
	}
	return figure(float64(value)/float64(base)) + "x"
}

func duration(d time.Duration) string {
	switch {
	case d == 0:
		return none
	case d < time.Millisecond:
		return figure(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return figure(d.Seconds()*1e3) + " ms"
	}
	return figure(d.Seconds()) + " s"
}

func megabytes(bytes uint64) string { return figure(float64(bytes)/1e6) + " MB" }

func payloadSize(bytes int) string {
	switch {
	case bytes == 0:
		return none
	case bytes < 1e3:
		return fmt.Sprint(bytes, " B")
	case bytes < 1e6:
		return fmt.Sprint(bytes/1e3, " KB")
	}
	return fmt.Sprint(bytes/1e6, " MB")
}
