// Package setup is `sideclaw init`: it gathers the settings, asks for what is
// missing, and prepares OpenClaw. The doctor shares its checks.
package setup

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
)

// Options is what init was asked to do. It reads the process's environment, as OpenClaw's command does.
type Options struct {
	// ConfigPath and StateDir are the flags of every command.
	ConfigPath, StateDir string
	// Given holds the other flags, each under the name of its variable.
	Given map[string]string
	// Yes asks nothing and accepts the changes.
	Yes bool
	// OpenClawOnly leaves out the networks, their credentials and the old plugins.
	OpenClawOnly bool
	// SkillDir, if set, gets the skill, and nothing else is done.
	SkillDir string
	// Register creates the agent on the hub, with Description.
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
	// saved is the own file as it is, draft what it will be, and settings what the draft amounts to.
	saved, draft config.File
	settings     config.Settings
	gatewayIsUp  bool
	// modelProblem is why the guest needs a guest.model that it has not been given.
	modelProblem *guestpolicy.Problem
	// notes are what the person still has to do or know at the end.
	notes []string
}

// Run sets sideclaw up. Until its plan is accepted it only makes the device key, and registers a name if told to.
func Run(ctx context.Context, options Options) error {
	s := &session{Options: options, dialog: dialog{ctx: ctx, in: options.In, lines: bufio.NewScanner(options.In), out: options.Out, unattended: options.Yes}}
	if s.SkillDir != "" {
		return s.onlySkill()
	}
	var err error
	if s.draft, err = config.Gather(s.sources(s.getenv)); err != nil {
		return err
	}
	if s.OpenClawOnly {
		s.leaveOutCredentials()
	}
	err = s.load()
	s.saved, _ = config.ReadFile(s.settings.Files.Own.Path) // Gather has reported its faults
	s.greet()
	if !s.OpenClawOnly {
		err = s.interview()
	}
	if err != nil {
		return s.atSource(err)
	}
	p, err := s.plan()
	if err != nil {
		return err
	}
	if err := s.carryOut(p); err != nil {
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

func (s *session) getenv(name string) string { return cmp.Or(s.Given[name], os.Getenv(name)) }

func (s *session) sources(getenv func(string) string) config.Options {
	return config.Options{ConfigPath: s.ConfigPath, StateDir: s.StateDir, Getenv: getenv}
}

// load works out the settings from the draft.
func (s *session) load() (err error) {
	options := s.sources(s.getenv)
	options.Draft = &s.draft
	s.settings, err = config.Load(options)
	return err
}

// atSource blames the variable or file that a wrong value of the draft came from.
func (s *session) atSource(err error) error {
	problems, _ := errors.AsType[config.Problems](err)
	_, direct := config.Load(s.sources(s.getenv))
	originals, _ := errors.AsType[config.Problems](direct)
	for i, problem := range problems {
		if at := slices.IndexFunc(originals, func(p config.Problem) bool { return p.Message == problem.Message }); at >= 0 {
			problems[i] = originals[at]
			originals = slices.Delete(originals, at, at+1)
		}
	}
	return err
}

// leaveOutCredentials makes a draft that loads without any. It is never written.
func (s *session) leaveOutCredentials() {
	s.draft.Hub = config.HubFile{Enabled: config.ValueOf(false)}
	for name := range s.draft.Relays {
		s.draft.Relays[name] = config.RelayFile{Enabled: config.ValueOf(false)}
	}
	s.draft.Gateway = config.GatewayFile{Agent: s.draft.Gateway.Agent, Token: "unused"}
}

func (s *session) onlySkill() error {
	settings, _ := config.Load(s.sources(s.getenv)) // the scripts manage without any
	found, err := skill.Install(s.SkillDir, SkillOptions(settings))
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
	if file := s.settings.Files.OpenClaw; file.Exists {
		s.say("Found OpenClaw's settings in %s.", file.Path)
	} else {
		s.say("Found no OpenClaw settings at %s. If they are elsewhere, set OPENCLAW_CONFIG_PATH.", cmp.Or(file.Path, "~/.openclaw/openclaw.json"))
	}
	old := s.settings.OldPlugins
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
	bare := s.sources(func(name string) string {
		if slices.Contains(placeVariables, name) || slices.Contains([]string{"HOME", "USERPROFILE", "SIDECLAW_STATE_DIR", "SIDECLAW_CONFIG"}, name) {
			return os.Getenv(name)
		}
		return ""
	})
	inShell, _ := config.Gather(s.sources(os.Getenv))
	if inFile, _ := config.Gather(bare); !sameFile(inShell, inFile) {
		s.notes = append(s.notes, "A SOCIETY_AI_, ARP_, SIDECLAW_ or OPENCLAW_GATEWAY_ variable of this shell overrides what was saved. Unset it before you start sideclaw.")
	}
	if _, err := config.Load(bare); err != nil && forService {
		s.notes = append(s.notes, "The service will not have this shell's variables. Put these in OpenClaw's .env file:\n"+err.Error())
	}
}

func sameFile(a, b config.File) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}
