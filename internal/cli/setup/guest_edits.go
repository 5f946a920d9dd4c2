package setup

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw/guestpolicy"
	"github.com/sideclaw/sideclaw/internal/mergepatch"
)

// Guest is the guest as openclaw.json has it now.
func (o *OpenClaw) Guest() *guestpolicy.Guest { return o.guest }

// guestAfter is the guest as it would be after some edits.
func (o *OpenClaw) guestAfter(edits []Edit) (*guestpolicy.Guest, error) {
	guest := &guestpolicy.Guest{Settings: o.settings.Guest, Owner: o.ownerAgent()}
	text, err := mergepatch.Apply(o.text, patchOf(edits, true))
	if err == nil {
		err = guestpolicy.Decode(text, &guest.Config)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.settings.Files.OpenClaw.Path, err)
	}
	return guest, nil
}

// GuestEdits is what it takes to give OpenClaw a restricted guest that can answer.
func (o *OpenClaw) GuestEdits() []Edit {
	all := o.basicGuestEdits()
	// A new model may need a pin or another tool profile, so ask until nothing is new.
	for known := -1; known < len(all); {
		known = len(all)
		guest, err := o.guestAfter(all)
		if err != nil {
			// Inspect has read the same text, and no edit has a wrong type. The caller's own guestAfter reports it.
			break
		}
		for _, edit := range guest.Edits() {
			isRepeat := slices.ContainsFunc(all, func(other Edit) bool { return slices.Equal(other.Path, edit.Path) })
			if !isRepeat {
				all = append(all, Edit(edit))
			}
		}
	}
	return all
}

// basicGuestEdits makes the agent, with its folder, its skills and its lists of tools.
func (o *OpenClaw) basicGuestEdits() []Edit {
	var e edits
	agents, asked := o.file.Agents, o.settings.Guest
	guest, exists := o.guest.Config.Agents.Entries[asked.Agent]
	key, tools := "agents.entries."+asked.Agent, guest.Tools
	// The one agent of a new OpenClaw is implied, and a list without it would replace it.
	e.unless(len(agents.Entries) > 0, "agents.entries.main", struct{}{})
	if shared := agents.Defaults.Heartbeat; !exists && len(agents.Entries) <= 1 && shared != nil {
		// Without an owner, shared heartbeats would run, and be paid for, on the guest too.
		e.unless(shared.AgentID != "", "agents.defaults.heartbeat.agentId", o.defaultAgent())
	}
	ownersModel := agents.Entries[o.ownerAgent()].Model
	hasModel := exists || asked.Model != "" || agents.Defaults.Model != nil
	e.unless(hasModel || ownersModel == nil, key+".model", json.RawMessage(ownersModel))
	e.unless(o.path(guest.Workspace) == o.GuestWorkspace(), key+".workspace", o.GuestWorkspace())

	// With no list at all the guest would get every skill. One that is there is the owner's, and only grows.
	skills := append([]string{}, guest.Skills...)
	for _, skill := range asked.Skills {
		if !slices.Contains(skills, skill) {
			skills = append(skills, skill)
		}
	}
	e.unless(guest.Skills != nil && len(skills) == len(guest.Skills), key+".skills", skills)

	// An owner who denied the guest every tool meant it.
	allow := o.guest.AllowList()
	hasAllowList := slices.Equal(slices.Sorted(slices.Values(tools.Allow)), slices.Sorted(slices.Values(allow)))
	e.unless(tools.DeniesAll() || hasAllowList, key+".tools.allow", allow)
	e.unless(len(tools.AlsoAllow) == 0, key+".tools.alsoAllow", nil)
	e.unless(tools.FS.WorkspaceOnly != nil && *tools.FS.WorkspaceOnly, key+".tools.fs.workspaceOnly", true)
	e.unless(!tools.Elevated.IsOn(), key+".tools.elevated.enabled", false)
	return e
}
