// Package setup is `sideclaw init`: it gathers the settings, asks for what is
// missing, and prepares OpenClaw. The doctor shares its checks.
package setup

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/config/source"
)

// Options is what init was asked to do. It reads the process's environment, as OpenClaw's command does.
type Options struct {
	// Sources has the flags and the networks.
	Sources config.Options
	// Yes asks nothing and accepts the changes.
	Yes bool
	// OpenClawOnly leaves out the networks, their credentials and the old plugins.
	OpenClawOnly bool
	// SkillDir, if set, gets the skill, and nothing else is done.
	SkillDir string
	// Register creates the agent on each network that can do so, with Description.
	Register             bool
	Description          string
	CopyPersona, Service bool

	In  io.Reader
	Out io.Writer
}

// session is one run of init.
type session struct {
	Options
	dialog
	// Draft is what the sources and the answers amount to.
	config.Draft
	answers     config.File
	gatewayIsUp bool
	// modelProblem is why the guest needs a guest.model that it has not been given.
	modelProblem *guestpolicy.Problem
	// notes are what the person still has to do or know at the end.
	notes []string
}

// Run sets sideclaw up. Until its plan is accepted it only makes the device key, and registers a name if told to.
func Run(ctx context.Context, options Options) error {
	s := &session{Options: options, answers: config.File{}}
	s.dialog = dialog{ctx: ctx, in: s.In, lines: bufio.NewScanner(s.In), out: s.Out, unattended: s.Yes}
	s.Draft = config.Gather(s.Sources, s.answers)
	if s.SkillDir != "" {
		return s.onlySkill() // the scripts manage even with wrong settings
	}
	if err := slices.DeleteFunc(slices.Clone(s.Problems), s.canWait).Err(); err != nil {
		return err
	}
	s.greet()
	if !s.OpenClawOnly {
		if err := s.interview(); err != nil {
			return err
		}
	}
	p, err := s.plan()
	if err != nil {
		return err
	}
	if err := s.apply(p); err != nil {
		return err
	}
	if p.patched && s.gatewayIsUp && !p.guestStaysFaulty {
		s.awaitGuest()
	}
	s.checkEnvironment(p.service != nil)
	for _, note := range s.notes {
		s.say("\n%s", note)
	}
	s.say("\n%s", p.next)
	return nil
}

// canWait reports whether a problem is with a value that the interview can replace, or that this run does not use.
func (s *session) canWait(problem source.Problem) bool {
	for _, account := range s.Found {
		section := account.Section()
		for _, row := range section.Table {
			if problem.Setting == section.Key(row.Key) {
				return s.OpenClawOnly || row.Ask.Text != "" && !row.Value.IsList
			}
		}
	}
	return problem.Setting == "gateway.token" || s.OpenClawOnly && problem.Setting == "gateway.url"
}

// answer gives a setting a value, and works out the draft again.
func (s *session) answer(path []string, key string, value any) {
	s.answers.Set(value, path, key)
	s.Draft = config.Gather(s.Sources, s.answers)
}

// problemWith says what is wrong with a setting of the draft, if anything.
func (s *session) problemWith(key string) string {
	for _, problem := range s.Problems {
		if problem.Setting == key {
			return problem.Message
		}
	}
	return ""
}

func (s *session) onlySkill() error {
	found, err := skill.Install(s.SkillDir, SkillOptions(s.Settings))
	if found == skill.Changed {
		s.say("%s", changedSkill(s.SkillDir))
	} else if err == nil {
		s.say("The skill is in %s.", skill.Folder(s.SkillDir))
	}
	return err
}

func changedSkill(dir string) string {
	return "The skill in " + skill.Folder(dir) + " has changes of yours, so it was left alone.\nFor sideclaw's version, move that folder away and run this again."
}

func (s *session) greet() {
	if file := s.Files.OpenClaw; file.Exists {
		s.say("Found OpenClaw's settings in %s.", file.Path)
	} else {
		s.say("Found no OpenClaw settings at %s. If they are elsewhere, set OPENCLAW_CONFIG_PATH.", cmp.Or(file.Path, "~/.openclaw/openclaw.json"))
	}
	old := s.OldPlugins
	if old.SocietyAI.Enabled {
		s.say("Found the Society AI plugin, which sideclaw replaces.")
	}
	if old.ARP.Enabled || old.ARPChannel {
		s.say("Found the ARP plugin's settings; sideclaw replaces that plugin.")
	}
}

// checkEnvironment warns of variables that make the daemon differ from the file.
func (s *session) checkEnvironment(forService bool) {
	if s.OpenClawOnly {
		return
	}
	// Both sides are gathered, since that is what makes their forms the same.
	inShell := s.Sources
	inShell.Flags = nil
	bare := inShell
	kept := append([]string{"HOME", "USERPROFILE", "SIDECLAW_STATE_DIR", "SIDECLAW_CONFIG"}, placeVariables...)
	bare.Getenv = func(name string) string {
		if slices.Contains(kept, name) {
			return os.Getenv(name)
		}
		return ""
	}
	inFile := config.Gather(bare, nil)
	if !config.Gather(inShell, nil).File.Equal(inFile.File) {
		s.note("A variable of this shell overrides a setting that was saved. Unset it before you start sideclaw.")
	}
	if len(inFile.Problems) > 0 && forService {
		s.note("The service will not have this shell's variables. Put these in OpenClaw's .env file:\n%v", inFile.Problems)
	}
}

// note keeps something to say at the end.
func (s *session) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}
