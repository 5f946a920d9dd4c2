package guestpolicy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// sharedNote warns that an edit of a top-level list is not the guest's alone, which is why init leaves it.
const sharedNote = " That list applies to your own agents too."

// layer is one of the policies that a tool must pass, besides the guest's own lists.
type layer struct {
	Policy
	// key is where the layer is set.
	key string
	// admit returns the edit that gets tools past the layer's allow list for the guest alone. It is nil if none can.
	admit func(tools []string) Edit
	// note is added to the remedy.
	note string
}

// layers lists the policies that apply to a guest's turn on any model of its chain.
func (g *Guest) layers() []layer {
	own, shared := g.agent().Tools, g.Config.Tools
	layers := []layer{
		g.profileLayer(own.Policy, shared.Policy, "tools", "tools"),
		listLayer(shared.Policy, "tools", sharedNote),
	}
	for _, m := range g.chain() {
		ownKey, ownPolicy := providerPolicy(own.ByProvider, m.Ref)
		sharedKey, sharedPolicy := providerPolicy(shared.ByProvider, m.Ref)
		where := fmt.Sprintf("tools.byProvider[%q]", sharedKey)
		layers = append(layers,
			g.profileLayer(ownPolicy, sharedPolicy, where, "tools", "byProvider", ownKey),
			listLayer(sharedPolicy, where, sharedNote),
			listLayer(ownPolicy, g.key(fmt.Sprintf("tools.byProvider[%q]", ownKey)), ""),
		)
	}
	layers = append(layers, g.senderLayer())
	if g.isSandboxed() {
		layers = append(layers, g.sandboxLayer())
	}
	return layers
}

func listLayer(p Policy, key, note string) layer {
	p.Profile = ""
	return layer{Policy: p, key: key, note: note}
}

// profileLayer is the profile in force, which the guest can override at ownPath. Its allow list still bounds it.
func (g *Guest) profileLayer(own, shared Policy, sharedKey string, ownPath ...string) layer {
	l := layer{key: sharedKey}
	if own.Profile != "" {
		l.key = g.key(strings.Join(ownPath, "."))
	}
	l.Profile = cmp.Or(own.Profile, shared.Profile, "full")
	l.Allow = profiles[l.Profile]
	l.AlsoAllow = inherit(own.AlsoAllow, shared.AlsoAllow)
	l.admit = func([]string) Edit { return g.set("full", append(ownPath, "profile")...) }
	return l
}

// providerPolicy returns the entry for a model, or else for its provider, with its key.
func providerPolicy(policies map[string]Policy, ref Ref) (string, Policy) {
	for _, name := range []string{ref.String(), ref.Provider} {
		for key, policy := range policies {
			if strings.EqualFold(strings.TrimSpace(key), name) {
				return key, policy
			}
		}
	}
	return ref.Provider, Policy{}
}

// senderLayer is the policy for any sender, the only one that matches sideclaw's turns.
func (g *Guest) senderLayer() layer {
	const key = `tools.toolsBySender["*"]`
	if own, exists := g.agent().Tools.BySender["*"]; exists {
		return listLayer(own, g.key(key), "")
	}
	l := listLayer(g.Config.Tools.BySender["*"], key, "")
	l.admit = func(tools []string) Edit {
		// The guest's entry replaces the shared one, so it must repeat what that denies.
		widened := struct {
			Allow []string `json:"allow"`
			Deny  []string `json:"deny,omitempty"`
		}{slices.Concat(l.Allow, l.AlsoAllow, tools), l.Deny}
		return g.set(widened, "tools", "toolsBySender", "*")
	}
	return l
}

func (g *Guest) sandboxLayer() layer {
	own, shared := g.agent().Tools.Sandbox.Tools, g.Config.Tools.Sandbox.Tools
	l := layer{key: "tools.sandbox.tools"}
	if own.Deny != nil {
		l.key = g.key(l.key)
	}
	l.Allow = inherit(inherit(own.Allow, shared.Allow), sandboxAllow)
	l.AlsoAllow = inherit(own.AlsoAllow, shared.AlsoAllow)
	l.Deny = inherit(own.Deny, shared.Deny)
	l.note = fmt.Sprintf(" The guest's sandbox also needs Docker or Podman; without them, set %s to \"off\".",
		g.key("sandbox.mode"))
	l.admit = func(tools []string) Edit {
		// OpenClaw refuses allow and alsoAllow side by side.
		if len(own.Allow) > 0 {
			return g.set(slices.Concat(own.Allow, tools), "tools", "sandbox", "tools", "allow")
		}
		return g.set(slices.Concat(l.AlsoAllow, tools), "tools", "sandbox", "tools", "alsoAllow")
	}
	return l
}
