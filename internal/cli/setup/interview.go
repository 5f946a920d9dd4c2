package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sideclaw/sideclaw/connectors/openclaw"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/text"
)

// interview completes the draft, and checks each credential in it.
func (s *session) interview() error {
	for _, network := range s.Sources.Networks {
		isHere := func(account config.Account) bool { return account.Network == network }
		if !slices.ContainsFunc(s.Found, isHere) && s.canAsk() && s.confirm("\n"+network.Invitation, len(s.Accounts) == 0) {
			s.answer(network.Account(config.DefaultAccount).Section().Path, "enabled", true)
		}
		for _, account := range s.Found {
			// Where there is only one account, its switch was set on purpose and not by a plugin.
			if !isHere(account) || !account.Enabled && !network.HasAccounts {
				continue
			}
			if err := s.askAccount(account); err != nil {
				return err
			}
		}
		if err := s.checkFlags(network); err != nil {
			return err
		}
	}
	if s.err == nil && len(s.Accounts) == 0 {
		return errors.New("no network was chosen, so nothing was changed; " +
			"a script gives the secret and the flags of one, as `sideclaw init --help` shows, or else --openclaw-only")
	}
	return cmp.Or(s.askGateway(), s.err)
}

// checkFlags refuses a flag for an account that does not exist, since it would be lost.
func (s *session) checkFlags(network *config.Network) error {
	account := network.Account(config.DefaultAccount)
	for _, row := range account.Table {
		if network.HasAccounts && s.Sources.Flags[row.Flag] != "" && !s.current(*account).Enabled {
			return fmt.Errorf("--%s is for the %s account %q, and there is none; set %s.<account>.%s in %s",
				row.Flag, network.Kind, account.Name, network.Key, row.Key, s.Files.Own.Path)
		}
	}
	return nil
}

// current returns an account as the answers so far have it.
func (s *session) current(account config.Account) config.Account {
	for _, found := range s.Found {
		if found.Network == account.Network && found.Name == account.Name {
			return found
		}
	}
	return account
}

// askAccount asks for the rows up to the last secret, tries them, and then asks for the rest.
func (s *session) askAccount(account config.Account) error {
	section, registration := account.Section(), cmp.Or(account.Registration, &config.Registration{})
	if account.Name == "" {
		s.say("\n%s", account.Network.Title)
	} else {
		s.say("\n%s, account %s", account.Network.Title, text.Line(account.Name))
	}
	if !account.Enabled {
		if !s.confirm("  It is turned off. Turn it on?", false) {
			s.say("  It stays off; its settings are kept.")
			return s.err
		}
		s.answer(section.Path, "enabled", true)
	}
	credentials := account.Table
	for i, row := range account.Table {
		if row.Value.IsSecret {
			credentials = account.Table[:i+1]
		}
	}
	nameIsNew := s.File.Get(section.Path, registration.NameKey) == nil
	for _, row := range credentials {
		s.fill(section, row, false)
	}
	err := s.verify(account.Network.Credential, section, func() *Failure {
		failed := CheckAccount(s.ctx, s.current(account))
		if failed != nil && failed.Code == registration.RemovedCode && s.canAsk() {
			nameIsNew = true
			failed.Message += "; give a new key and name"
		}
		return failed
	})
	if err != nil {
		return err
	}
	for _, row := range account.Table[len(credentials):] {
		s.fill(section, row, nameIsNew && row.Key == registration.NameKey)
	}
	if account.Registration != nil {
		if err := s.register(account, nameIsNew); err != nil {
			return err
		}
	}
	if note := s.current(account).Note; note != nil && note() != "" {
		s.say("  %s", note())
	}
	for _, row := range account.Table {
		s.fillList(section, row)
	}
	return s.err
}

// fill asks for a single value until it is there and well-formed. With replace, the present one will not do.
func (s *session) fill(section config.Section, row config.Setting, replace bool) {
	for s.canAsk() && row.Ask.Text != "" && !row.Value.IsList {
		written := s.File.Get(section.Path, row.Key)
		isGiven := written != nil || s.File.Get(section.Path, row.Key+"File") != nil
		problem := s.problemWith(section.Key(row.Key))
		if isGiven && problem != "" {
			s.say("  %s %s.", section.Key(row.Key), problem)
		} else if isGiven && !replace {
			return
		}
		var answer string
		switch question := "  " + row.Ask.Text; {
		case row.Value.IsSecret:
			answer = s.askSecret(question)
		case row.Ask.Again && replace:
			answer = s.ask(question, fmt.Sprint(written))
		default:
			answer = s.ask(question, row.Default)
		}
		s.answer(section.Path, row.Key, answer)
		replace = answer == ""
	}
}

// fillList asks for a list that was never set. The answer is kept even when empty, so it is asked once.
func (s *session) fillList(section config.Section, row config.Setting) {
	if !s.canAsk() || row.Ask.Text == "" || !row.Value.IsList || s.File.Get(section.Path, row.Key) != nil {
		return
	}
	s.say("  %s", row.Ask.Intro)
	for s.canAsk() {
		answer := s.ask("  "+row.Ask.Text, "")
		ids, err := config.ParseList(answer)
		wrong := slices.IndexFunc(ids, func(id string) bool { return row.Ask.Check != nil && row.Ask.Check(id) != nil })
		switch {
		case err != nil && answer != "":
			s.say("  The list %v.", err)
		case wrong >= 0:
			s.say("  %s is not such an id.", text.Line(ids[wrong]))
		default:
			s.answer(section.Path, row.Key, append([]string{}, ids...))
			return
		}
	}
}

// verify checks a section's credential, and asks for another while it is refused.
func (s *session) verify(what string, section config.Section, check func() *Failure) error {
	for s.err == nil {
		if !s.canAsk() && len(s.Problems) > 0 {
			return s.Problems
		}
		failed := check()
		switch {
		case s.ctx.Err() != nil:
			return s.ctx.Err()
		case failed == nil:
			s.say("  The %s works.", what)
			return nil
		case !failed.Refused:
			s.say("  The %s could not be checked: %s\n  %s", what, failed.Message, failed.Remedy)
			return nil
		case !s.canAsk():
			return fmt.Errorf("%s\nNothing was changed. Correct it, or run `sideclaw init` without --yes to type another",
				failed.Message)
		}
		s.say("  %s", failed.Message)
		for _, row := range section.Table {
			if row.Value.IsSecret || row.Ask.Again {
				s.fill(section, row, true)
			}
		}
	}
	return s.err
}

// register creates the agent on its network, if --register or the person says that it is not there yet.
func (s *session) register(account config.Account, nameIsNew bool) error {
	section, key, kind := account.Section(), account.Registration.NameKey, account.Network.Kind
	// A script that runs twice has registered the name that its file holds.
	wanted := s.Register && s.Saved.Get(section.Path, key) != s.File.Get(section.Path, key) ||
		nameIsNew && s.canAsk() && !s.confirm("  Does an agent of that name exist on the "+kind+" already?", true)
	for wanted {
		description := s.Description
		if description == "" {
			description = s.ask("  What it does, in a sentence", "An OpenClaw agent.")
		}
		if s.err != nil {
			break
		}
		account = s.current(account)
		name := account.Connect(quiet()).Info().Agent
		err := account.Registration.Register(s.ctx, description)
		if err == nil {
			s.say("  Registered %s on the %s.", name, kind)
			break
		}
		err = fmt.Errorf("the %s did not register %s: %w", kind, name, err)
		if !s.canAsk() {
			return err
		}
		s.say("  %v", err)
		s.fill(section, section.Row(key), true)
		wanted = s.confirm("  Register that name? Say no if it is yours already.", true)
	}
	return s.err
}

func (s *session) askGateway() error {
	s.say("\nOpenClaw's gateway")
	section := s.Sections()[0]
	// By now only the gateway's secret can be missing.
	if len(s.Problems) > 0 && s.canAsk() && !s.Gateway.Token.IsSet() {
		s.say("  %v", s.Problems)
		s.fill(section, section.Row("token"), true)
	}
	if len(s.Problems) > 0 {
		return cmp.Or[error](s.err, s.Problems)
	}
	return s.verify("connection", section, func() *Failure {
		failed := CheckGateway(s.ctx, s.Settings, func(context.Context, *openclaw.Gateway) {})
		s.gatewayIsUp = failed == nil
		if failed != nil {
			// Pairing and the like are fixed on the gateway's side, and need not hold up the rest.
			failed.Refused = failed.Code == "gateway_bad_token"
		}
		return failed
	})
}
