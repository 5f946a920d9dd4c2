package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/text"
)

// interview completes the draft, and checks each credential in it.
func (s *session) interview() error {
	if s.draft.Relays == nil {
		s.draft.Relays = map[string]config.RelayFile{}
	}
	// What no answer can mend is reported before the first question.
	problems, _ := errors.AsType[config.Problems](s.load())
	if problems = slices.DeleteFunc(problems, isAskedFor); len(problems) > 0 {
		return problems
	}
	hubIsOff := s.settings.Hub == nil && s.draft.Hub.Enabled != config.Value[bool]{}
	fresh := s.settings.Hub == nil && len(s.draft.Relays) == 0
	if s.settings.Hub != nil || !hubIsOff && s.canAsk() && s.confirm("\nJoin the Society AI hub?", fresh) {
		if err := s.askHub(); err != nil {
			return err
		}
	}
	if len(s.draft.Relays) == 0 && s.canAsk() && s.confirm("\nJoin an ARP relay?", s.settings.Hub == nil) {
		s.draft.Relays[config.EnvAccount] = config.RelayFile{Enabled: config.ValueOf(true)}
	}
	for _, name := range slices.Sorted(maps.Keys(s.draft.Relays)) {
		if err := s.askRelay(name); err != nil {
			return err
		}
	}
	if _, given := s.Given["ARP_TRUSTED_CHANNELS"]; given && s.relay(config.EnvAccount) == nil {
		return errors.New(`--trusted-channels is for the relay account "default", and there is none; set relays.<account>.trustedChannels in ` + s.settings.Files.Own.Path)
	}
	if s.err == nil && s.settings.Hub == nil && len(s.settings.Relays) == 0 {
		return errors.New("no network was chosen, so nothing was changed; a script gives SOCIETY_AI_API_KEY and --agent-name, " +
			"or ARP_TOKEN, --relay-url and --relay-agent, or else --openclaw-only")
	}
	if len(s.draft.Relays) == 0 {
		s.draft.Relays = nil
	}
	return cmp.Or(s.askGateway(), s.err)
}

// isAskedFor reports whether a problem is with a value that the interview can replace.
func isAskedFor(p config.Problem) bool {
	return slices.ContainsFunc([]string{".apiKey", ".agentName", ".visibility", ".relayUrl", ".token", ".password", ".agentId"},
		func(key string) bool { return strings.HasSuffix(p.Where, key) })
}

// problemWith says what is wrong with a key of the draft, if anything.
func (s *session) problemWith(key string) string {
	problems, _ := errors.AsType[config.Problems](s.load())
	for _, p := range problems {
		if strings.HasSuffix(p.Where, ": "+key) {
			return p.Message
		}
	}
	return ""
}

// fill asks until value, which set puts at key in the draft, is there and well-formed.
func (s *session) fill(key, value string, set func(string), ask func() string) {
	for s.canAsk() {
		if problem := s.problemWith(key); value != "" && problem == "" {
			return
		} else if value != "" {
			s.say("  %s %s.", key, problem)
		}
		value = ask()
		set(value)
	}
}

// verify checks a credential, and asks for another while it is refused.
func (s *session) verify(what string, check func() *Failure, askAgain func()) error {
	for s.err == nil {
		if err := s.load(); err != nil && !s.canAsk() {
			return err
		}
		failed := check()
		switch {
		case s.ctx.Err() != nil:
			return s.ctx.Err()
		case failed == nil:
			s.say("  %s works.", what)
			return nil
		case !failed.Refused:
			s.say("  %s could not be checked: %s\n  %s", what, failed.Message, failed.Remedy)
			return nil
		case !s.canAsk():
			return fmt.Errorf("%s\nNothing was changed. Correct it, or run `sideclaw init` without --yes to type another", failed.Message)
		}
		s.say("  %s", failed.Message)
		askAgain()
	}
	return s.err
}

func (s *session) askHub() error {
	s.say("\nSociety AI hub")
	hub := &s.draft.Hub
	askKey := func(current string) {
		s.fill("hub.apiKey", current, func(key string) { hub.APIKey, hub.APIKeyFile = key, "" }, func() string { return s.askSecret("  API key") })
	}
	askName := func(current string) {
		s.fill("hub.agentName", current, func(name string) { hub.AgentName = name }, func() string { return s.ask("  The agent's name on the hub", "") })
	}
	nameIsNew := hub.AgentName == ""
	askKey(hub.APIKey + hub.APIKeyFile)
	err := s.verify("The API key", func() *Failure {
		failed := CheckHub(s.ctx, *s.settings.Hub)
		if failed != nil && failed.Code == "hub_agent_removed" && s.canAsk() {
			hub.AgentName, nameIsNew = "", true
			failed.Message += "; give a new key and name"
		}
		return failed
	}, func() { askKey("") })
	if err != nil {
		return err
	}
	askName(hub.AgentName)
	s.fill("hub.visibility", hub.Visibility, func(choice string) { hub.Visibility = choice }, func() string {
		return s.ask("  Who may find the agent: private, shared or public", "private")
	})
	// A script that runs twice has registered the name that its file holds.
	register := s.Register && s.saved.Hub.AgentName != hub.AgentName ||
		nameIsNew && s.canAsk() && !s.confirm("  Does an agent of that name exist on the hub already?", true)
	for register && s.err == nil {
		err := s.register()
		if err == nil {
			s.say("  Registered %s on the hub.", s.settings.Hub.AgentName)
			break
		} else if !s.canAsk() {
			return err
		}
		s.say("  %v", err)
		askName("")
		register = s.confirm("  Register that name? Say no if it is yours already.", true)
	}
	s.askTrusted(&hub.TrustedUsers, "You always get your own agent. Other hub users get the guest unless you trust them.", "User ids", nil)
	return s.err
}

// register creates the agent on the hub.
func (s *session) register() error {
	type offer struct {
		ID          string `json:"id"`
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	description := s.Description
	if description == "" {
		description = s.ask("  What it does, in a sentence", "An OpenClaw agent.")
	}
	if _ = s.load(); s.err != nil {
		return s.err
	}
	hub, client := s.settings.Hub, wire.NewClient()
	defer client.DropIdle()
	key, err := hub.APIKey.Reveal()
	if err != nil {
		return err
	}
	_, err = client.Do(s.ctx, wire.Request{Method: http.MethodPost, URL: hub.APIURL + "/api/v1/self-hosted/agents", Bearer: key, Body: struct {
		Name        string  `json:"name"`
		DisplayName string  `json:"display_name"`
		Description string  `json:"description"`
		Visibility  string  `json:"visibility"`
		Skills      []offer `json:"skills"`
	}{hub.AgentName, hub.AgentName, description, hub.Visibility, []offer{{"chat", "Chat", description}}}})
	if err != nil {
		return fmt.Errorf("the hub did not register %s: %w", hub.AgentName, err)
	}
	return nil
}

func (s *session) relay(name string) *config.Relay {
	if i := slices.IndexFunc(s.settings.Relays, func(r config.Relay) bool { return r.Account == name }); i >= 0 {
		return &s.settings.Relays[i]
	}
	return nil
}

func (s *session) askRelay(name string) error {
	s.say("\nARP relay, account %s", text.Line(name))
	account, key := s.draft.Relays[name], "relays."+name
	store := func() { s.draft.Relays[name] = account }
	if _ = s.load(); s.relay(name) == nil {
		if !s.confirm("  It is turned off. Turn it on?", false) {
			s.say("  It stays off; its settings are kept.")
			return s.err
		}
		account.Enabled = config.ValueOf(true)
		store()
	}
	askText := func(field *string, setting, question string) {
		s.fill(key+setting, *field, func(answer string) { *field = answer; store() }, func() string { return s.ask(question, "") })
	}
	askToken := func(current string) {
		s.fill(key+".token", current, func(token string) { account.Token, account.TokenFile = token, ""; store() }, func() string { return s.askSecret("  Token") })
	}
	askText(&account.RelayURL, ".relayUrl", "  The relay's URL")
	askText(&account.AgentID, ".agentId", "  The agent's name on the relay")
	askToken(account.Token + account.TokenFile)
	err := s.verify("The token", func() *Failure { return CheckRelay(s.ctx, *cmp.Or(s.relay(name), &config.Relay{})) }, func() {
		account.AgentID = s.ask("  The agent's name on the relay", account.AgentID)
		askToken("")
	})
	if err != nil {
		return err
	}
	if relay := s.relay(name); relay != nil && len(relay.Channels) > 0 {
		s.say("  Only the %d channels listed in `channels` are served. The old plugin ignored that list.", len(relay.Channels))
	}
	s.askTrusted(&account.TrustedChannels, "Channels get the guest unless you trust every member, present and future.", "Channel ids (UUIDs)", uuid.Validate)
	store()
	return s.err
}

// askTrusted asks for a list that was never set. The answer is kept even when empty, so it is asked once.
func (s *session) askTrusted(list *config.Value[[]string], explanation, what string, check func(string) error) {
	if *list != (config.Value[[]string]{}) || !s.canAsk() {
		return
	}
	s.say("  %s\n  Those you trust get your own agent, with its memory and its shell.", explanation)
	for s.canAsk() {
		ids := strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(s.ask("  "+what+" to trust, or Enter for none", "")))
		wrong := slices.IndexFunc(ids, func(id string) bool { return strings.ContainsAny(id, `[]"'`) || check != nil && check(id) != nil })
		if wrong < 0 {
			*list = config.ValueOf(ids)
			return
		}
		s.say("  %s is not such an id.", text.Line(ids[wrong]))
	}
}

func (s *session) askGateway() error {
	s.say("\nOpenClaw's gateway")
	gateway := &s.draft.Gateway
	askToken := func() {
		s.fill("gateway.token", "", func(token string) { gateway.Token, gateway.TokenFile = token, "" }, func() string { return s.askSecret("  Its token or password") })
	}
	// By now only the gateway's secret can be missing.
	if err := s.load(); err != nil && s.canAsk() && !s.settings.Gateway.Token.IsSet() {
		s.say("  %v", err)
		askToken()
	}
	if err := s.load(); err != nil {
		return cmp.Or(s.err, err)
	}
	return s.verify("The connection", func() *Failure {
		failed := CheckGateway(s.ctx, s.settings, func(context.Context, *openclaw.Gateway) {})
		if s.gatewayIsUp = failed == nil; failed != nil {
			// Pairing and the like are mended on the gateway's side, and need not hold up the rest.
			failed.Refused = failed.Code == "gateway_bad_token"
		}
		return failed
	}, askToken)
}
