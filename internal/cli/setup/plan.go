package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/server"
)

// plan is everything that init will change.
type plan struct {
	// steps come before the edits: credentials are saved before OpenClaw's copy of them goes.
	steps []step
	edits []Edit
	token string
	// program is OpenClaw's command, or "" if the person has to make the edits.
	program string
	patched bool
	// guestStaysFaulty says that the guest has a problem which the edits do not fix.
	guestStaysFaulty bool
	service          *service
	// next says how to go on.
	next string
}

type step struct {
	what string
	do   func() error
}

func (p *plan) add(do func() error, format string, args ...any) {
	p.steps = append(p.steps, step{fmt.Sprintf(format, args...), do})
}

func (s *session) plan() (*plan, error) {
	o, err := Inspect(s.Sources, s.Settings)
	if err != nil {
		return nil, err
	}
	switch guest := s.Guest.Agent; {
	case s.Files.OpenClawStateDir.Path == "":
		return nil, errors.New("OpenClaw's folder is unknown; set HOME or OPENCLAW_STATE_DIR")
	case guest == o.defaultAgent():
		return nil, fmt.Errorf("%q is OpenClaw's default agent, so it cannot be the guest; name another in SIDECLAW_GUEST_AGENT", guest)
	}
	o, err = s.chooseGuestModel(o)
	if err != nil {
		return nil, err
	}
	status, _ := Status(s.ctx, s.Settings)
	port, err := s.choosePort(int(status.GetApi().GetPort()))
	if err != nil {
		return nil, err
	}
	p := &plan{next: "Start sideclaw with `sideclaw serve`. `sideclaw doctor` checks everything."}
	s.planOwnFile(p, port)
	if status != nil {
		p.next = "sideclaw is running. `sideclaw doctor` checks everything."
		if len(p.steps) > 0 {
			p.next = "Restart sideclaw, which reads its settings only at start. `sideclaw doctor` checks everything."
		}
	}
	if err := s.planToken(p); err != nil {
		return nil, err
	}
	p.edits = slices.Concat(o.GuestEdits(), o.ServerEdits(port, p.token))
	if err := s.reviewGuest(p, o); err != nil {
		return nil, err
	}
	s.planMove(p, o)
	// Where OpenClaw has no settings, it is most likely on another machine.
	if s.Files.OpenClaw.Exists || s.OpenClawOnly {
		p.program, _ = exec.LookPath("openclaw")
		s.planGuestFiles(p, o)
		err = s.planSkill(p, o)
	} else {
		s.note("On OpenClaw's machine, `sideclaw init --openclaw-only` makes those changes and adds the guest's instructions and the skill.\n" +
			"If you have no OpenClaw yet, install it, run `openclaw onboard`, and then run this again.")
	}
	if cert := s.API.TLSCertFile; cert != "" {
		s.note("The API serves TLS. Its certificate must name %s, and OpenClaw must be started with\n"+
			"NODE_EXTRA_CA_CERTS=%s (or its authority's file), or it cannot reach the MCP servers and the guest cannot answer.", localHost(s.API), skill.Quote(cert))
	}
	return p, cmp.Or(err, s.planService(p), s.err)
}

// choosePort picks the port to pin, since OpenClaw cannot follow one that moves. running is the daemon's, or 0.
func (s *session) choosePort(running int) (int, error) {
	api := s.API
	switch {
	// The Society AI plugin holds the port only until it is turned off.
	case api.Port != 0 && (api.PortIsExplicit || s.OldPlugins.SocietyAI.Enabled):
		return api.Port, nil
	case running != 0:
		return running, nil
	}
	listener, err := server.Listen(api)
	if err != nil {
		return 0, err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	if api.Port != 0 && port != api.Port {
		s.note("Port %d is taken, so sideclaw gets %d. Scripts with a fixed port will reach another program.", api.Port, port)
	}
	return port, listener.Close()
}

func (s *session) planOwnFile(p *plan, port int) {
	file, path := s.File, s.Files.Own.Path
	if s.OpenClawOnly {
		file = config.Gather(s.Sources, nil).Saved
		if s.Sources.Flags["guest-model"] != "" || s.answers.Get(guestPath, "model") == s.Guest.Model {
			file.Set(s.Guest.Model, guestPath, "model")
		}
	}
	isPinned := s.API.PortIsExplicit && s.API.Port == port
	if !isPinned || s.Sources.Flags["port"] != "" {
		file.Set(port, []string{"api"}, "port")
	}
	info, err := os.Stat(path)
	if file.Equal(s.Saved) && (s.OpenClawOnly || err != nil || !OpenToOthers(info)) {
		return
	}
	p.add(func() error {
		err := file.Write(path)
		if err != nil && s.OpenClawOnly {
			// In a container, sideclaw's folder may be out of reach.
			s.note("The port could not be saved (%v). Run sideclaw with SOCIETY_AI_API_PORT=%d.", err, port)
			return nil
		}
		return err
	}, "save sideclaw's settings, with port %d, in %s, for you alone to read", port, path)
}

// OpenToOthers reports whether other users have any right to a file. Windows does not say.
func OpenToOthers(info os.FileInfo) bool {
	return runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0
}

func (s *session) planMove(p *plan, o *OpenClaw) {
	off := o.pluginEdits()
	switch {
	case len(off) == 0:
	case s.OpenClawOnly:
		s.note("An old plugin was left as it is, and would fight sideclaw for the agent's identity. `sideclaw init` moves you off it.")
	default:
		p.edits = append(p.edits, off...)
		s.say("\nThe old plugins hold the agent's identity while they run, so they get turned off, and their settings\n" +
			"move to sideclaw's file. Conversations that they had do not carry over.")
		s.note("Run `openclaw gateway restart`, so that the old plugins let go. After that you may uninstall them.")
	}
}

func (s *session) planGuestFiles(p *plan, o *OpenClaw) {
	workspace := o.GuestWorkspace()
	isNew, persona := !hasInstructions(workspace), newPersona(o.OwnerWorkspace(), workspace)
	if isNew {
		guest := s.Guest
		s.say("\nEveryone you do not trust gets a second agent, %q. %s", guest.Agent, guestSummary(guest))
	}
	names := strings.Join(slices.Sorted(maps.Keys(persona)), " and ")
	if len(persona) > 0 && (s.CopyPersona || isNew && s.confirm("Give it your agent's persona ("+names+", never its notes)? Strangers could read that.", false)) {
		p.add(func() (err error) {
			for name, content := range persona {
				err = errors.Join(err, replace(filepath.Join(workspace, name), content))
			}
			return err
		}, "copy %s to the guest", names)
	}
	if isNew || Exists(workspace, BootstrapFile) {
		p.add(func() error { return prepareWorkspace(workspace) }, "write the guest's instructions in %s", workspace)
	}
}

func (s *session) planSkill(p *plan, o *OpenClaw) error {
	dir, options := o.SkillsDir(), SkillOptions(s.Settings)
	state, err := skill.Check(dir, options)
	switch state {
	case skill.Changed:
		s.note("%s", changedSkill(dir))
	case skill.Missing, skill.Outdated:
		p.add(func() error {
			_, err := skill.Install(dir, options)
			return err
		}, "install the skill in %s", skill.Folder(dir))
	}
	return err
}

func (s *session) planService(p *plan) error {
	program, err := os.Executable()
	offer := serviceFor(runtime.GOOS, program, s.Settings)
	// `go run` deletes its binary afterwards.
	if err != nil || offer == nil || s.OpenClawOnly || strings.Contains(program, "go-build") {
		if s.Service {
			return errors.New("--service needs an installed sideclaw on Linux or macOS, and does not go with --openclaw-only")
		}
		return nil
	}
	current, _ := os.ReadFile(offer.path)
	if string(current) == offer.content || !s.Service && (current != nil || !s.confirm("\nAdd "+offer.kind+", to keep sideclaw running?", false)) {
		return nil
	}
	p.service, p.next = offer, "Start sideclaw with\n  "+offer.start+"\n`sideclaw doctor` checks everything."
	p.add(func() error { return replace(offer.path, offer.content) }, "write %s to %s", offer.kind, offer.path)
	return nil
}

// apply shows the plan, asks, and does it.
func (s *session) apply(p *plan) error {
	patching := len(p.edits) > 0 && p.program != ""
	if len(p.steps) == 0 && len(p.edits) == 0 {
		if p.guestStaysFaulty {
			s.say("\nThere is nothing that init can change by itself.")
		} else {
			s.say("\nEverything is set up; there is nothing to change.")
		}
	} else if len(p.steps) > 0 || patching {
		s.say("\nThis will:")
		for _, step := range p.steps {
			s.say("  - %s", step.what)
		}
		if patching {
			s.say("  - have OpenClaw change %s (it drops comments, and keeps the old file as .bak):", s.Files.OpenClaw.Path)
			for _, edit := range p.edits {
				s.say("      %s", edit)
			}
		}
		if !s.confirm("Go ahead?", true) {
			return cmp.Or(s.err, errors.New("nothing was changed"))
		}
	}
	for _, step := range p.steps {
		if err := step.do(); err != nil {
			return fmt.Errorf("could not %s: %w\nOpenClaw's settings were not changed", step.what, err)
		}
	}
	if !patching {
		if len(p.edits) > 0 {
			s.say("\nOpenClaw's command or its settings are not here, so one step is left for you.")
			s.showPatch(p)
		}
		return nil
	}
	s.say("Running `openclaw config patch`, which takes a few seconds.")
	if err := applyPatch(s.ctx, p.program, p.edits, p.token); err != nil {
		s.say("\nOpenClaw did not take the change. The rest is saved, credentials included.")
		s.showPatch(p)
		if old := s.OldPlugins; old.ARPChannel && !old.ARP.Present {
			s.say("channels.arp without its plugin stops OpenClaw and its command. Delete it from openclaw.json, and run this again.")
		}
		return err
	}
	p.patched = true
	s.say("OpenClaw is set up.")
	return nil
}

func (s *session) showPatch(p *plan) {
	s.say("Merge this into openclaw.json, where null means remove. `openclaw config patch --stdin` takes it as it is:\n\n%s\n", patchOf(p.edits, true))
	s.say(`If you add a second agent by hand, mark yours with "default": true, so that it keeps its channels.`)
}
