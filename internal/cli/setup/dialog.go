package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// dialog talks to the person. After a question has gone unanswered it asks no more and keeps
// the reason in err, so that its callers need look only before they act.
type dialog struct {
	ctx   context.Context
	in    io.Reader
	lines *bufio.Scanner
	out   io.Writer
	// unattended takes the default for every question.
	unattended bool
	err        error
}

func (d *dialog) say(format string, args ...any) {
	if d.err == nil {
		fmt.Fprintf(d.out, format+"\n", args...)
	}
}

func (d *dialog) canAsk() bool { return !d.unattended && d.err == nil }

// ask returns the answer, or fallback for an empty one.
func (d *dialog) ask(question, fallback string) string {
	if fallback != "" {
		question += " [" + fallback + "]"
	}
	return cmp.Or(d.await(question+": ", d.readLine), fallback)
}

// askSecret does not echo on a terminal.
func (d *dialog) askSecret(question string) string {
	file, _ := d.in.(*os.File)
	if file == nil || !d.canAsk() || !term.IsTerminal(int(file.Fd())) {
		return d.ask(question, "")
	}
	// Ctrl-C leaves the read behind, and it would never turn the echo on again.
	if state, err := term.GetState(int(file.Fd())); err == nil {
		defer func() { _ = term.Restore(int(file.Fd()), state) }()
	}
	defer d.say("")
	return d.await(question+" (not shown): ", func() (string, error) {
		typed, err := term.ReadPassword(int(file.Fd()))
		return string(typed), err
	})
}

func (d *dialog) confirm(question string, fallback bool) bool {
	choices := " [y/N] "
	if fallback {
		choices = " [Y/n] "
	}
	for {
		switch strings.ToLower(d.await(question+choices, d.readLine)) {
		case "":
			return fallback && d.err == nil
		case "y", "yes":
			return true
		case "n", "no":
			return false
		}
	}
}

func (d *dialog) readLine() (string, error) {
	if !d.lines.Scan() {
		return "", cmp.Or(d.lines.Err(), io.EOF)
	}
	return d.lines.Text(), nil
}

func (d *dialog) await(prompt string, read func() (string, error)) string {
	if !d.canAsk() {
		return ""
	}
	fmt.Fprint(d.out, prompt)
	type result struct {
		answer string
		err    error
	}
	done := make(chan result, 1)
	go func() {
		answer, err := read()
		done <- result{answer, err}
	}()
	select {
	case r := <-done:
		if r.err == nil {
			return strings.TrimSpace(r.answer)
		}
		d.err = fmt.Errorf("got no answer (%w), so nothing was changed; to run without questions, add --yes", r.err)
	case <-d.ctx.Done():
		d.err = errors.New("interrupted; nothing was changed")
	}
	fmt.Fprintln(d.out)
	return ""
}
