// Package doctor finds out why a sideclaw does not work, and says how to fix it.
// It changes no setting and takes no identity on a network.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/setup"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/config/source"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/text"
)

// Level is how bad a finding is.
type Level string

// The levels. A failure keeps some message from being answered.
const (
	OK      Level = "ok"
	Warning Level = "warn"
	Failure Level = "fail"
)

const runInit = "Run `sideclaw init`."

// Finding is the result of one check.
type Finding struct {
	Level Level
	// Code is a stable name, the same as in status where both know the problem.
	Code    string
	Message string
	// Remedy is empty when all is well.
	Remedy string
}

// Report is all findings, in the order of the checks.
type Report []Finding

// Failures counts the failures.
func (r Report) Failures() int {
	return len(slices.DeleteFunc(slices.Clone(r), func(f Finding) bool { return f.Level != Failure }))
}

// Print writes the report for a person.
func (r Report) Print(out io.Writer) {
	for _, f := range r {
		fmt.Fprintf(out, "%-5s %s\n", strings.ToUpper(string(f.Level)), f.Message)
		if f.Remedy != "" {
			fmt.Fprintf(out, "      -> %s\n", f.Remedy)
		}
	}
}

// checker is one run of the checks.
type checker struct {
	ctx      context.Context
	settings config.Settings
	// status is nil when no sideclaw answers.
	status *pb.GetStatusResponse
	report Report
}

// Run makes every check that it can.
func Run(ctx context.Context, options config.Options) Report {
	settings, err := config.Load(options)
	e := &checker{ctx: ctx, settings: settings}
	e.status, _ = setup.Status(ctx, settings)
	e.checkSettings(err)
	// The other checks would only repeat a wrong setting in other words.
	if err != nil {
		e.checkDaemon()
		return e.report
	}
	if usable, locked := e.checkState(); !locked {
		e.checkDaemon()
		e.checkPorts()
		e.checkNetworks()
		if usable {
			e.checkGateway()
		}
	}
	e.checkOpenClaw(options)
	e.checkLocalAccess()
	return e.report
}

func (e *checker) add(level Level, code, remedy, format string, args ...any) {
	// Peers' words and file names get here, and must not steer a terminal.
	e.report = append(e.report, Finding{level, code, text.Printable(fmt.Sprintf(format, args...)), text.Printable(remedy)})
}

func (e *checker) ok(code, format string, args ...any) { e.add(OK, code, "", format, args...) }

func (e *checker) fail(p fault.Problem) { e.add(Failure, p.Code, p.Remedy, "%s", p.Message) }

func (e *checker) found(code string) bool {
	return slices.ContainsFunc(e.report, func(f Finding) bool { return f.Code == code })
}

func (e *checker) checkSettings(err error) {
	problems, _ := errors.AsType[source.Problems](err)
	for _, problem := range problems {
		e.add(Failure, "settings_wrong", "Correct it there, or run `sideclaw init` if it is a credential; then run `sideclaw doctor` again.", "%v", problem)
	}
	switch {
	case err != nil:
	// A running sideclaw may have its networks from variables that this shell lacks.
	case len(e.settings.Accounts) == 0 && e.status == nil:
		e.add(Failure, "no_network", runInit, "no network is configured")
	default:
		e.ok("settings", "the settings are valid")
	}
	e.checkPrivate("settings_exposed", e.settings.Files.Own.Path, "600")
}
