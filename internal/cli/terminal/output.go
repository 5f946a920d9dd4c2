package terminal

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// Style is a colour or a weight.
type Style string

// The styles. They use the terminal's own palette.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// progressTick is how soon a wait gets a progress line, and how often that is redrawn.
const progressTick = time.Second

// Output is a stream on which all text is made Safe. That holds for a pipe too, whose far end may be a terminal.
type Output struct {
	writer io.Writer
	// columns is 0 when this is no terminal.
	columns int
	colored bool
	err     error
}

// New wraps a stream. It uses colour on a terminal, unless NO_COLOR is set.
func New(writer io.Writer) *Output {
	o := &Output{writer: writer}
	if file, ok := writer.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		columns, _, _ := term.GetSize(int(file.Fd()))
		o.columns = cmp.Or(columns, 80)
		// Windows' old console shows colour codes as text.
		capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
		o.colored = capable && os.Getenv("NO_COLOR") == ""
	}
	return o
}

// IsTerminal reports whether a person is looking.
func (o *Output) IsTerminal() bool { return o.columns > 0 }

// Err returns the first error in writing.
func (o *Output) Err() error { return o.err }

func (o *Output) write(text string) {
	if o.err == nil {
		_, o.err = io.WriteString(o.writer, text)
	}
}

func (o *Output) paint(style Style, text string) string {
	if !o.colored || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Print writes text with nothing added.
func (o *Output) Print(text string) { o.write(Safe(text)) }

// Say writes a formatted line.
func (o *Output) Say(style Style, format string, args ...any) {
	o.write(o.paint(style, Safe(fmt.Sprintf(format, args...))) + "\n")
}

// Quote writes text indented, so that none of its lines can pass for the program's own.
func (o *Output) Quote(text string) {
	o.Print("  " + strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\n", "\n  ") + "\n")
}

// Progress shows what is being waited for, on a terminal and once the wait is long.
// Write nothing else until stop, which erases the line.
func (o *Output) Progress(what string) (stop func()) {
	if !o.IsTerminal() {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		tick := time.NewTicker(progressTick)
		defer tick.Stop()
		for began, line := time.Now(), ""; ; {
			select {
			case <-tick.C:
				line = fit(fmt.Sprintf("%ds  %s", int(time.Since(began).Seconds()), Line(what)), o.columns-1)
				o.write("\r" + o.paint(Dim, line))
			case <-done:
				if line != "" {
					o.write("\r" + strings.Repeat(" ", o.columns-1) + "\r")
				}
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}
