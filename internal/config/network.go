package config

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/sideclaw/sideclaw/internal/config/source"
	"github.com/sideclaw/sideclaw/internal/task"
)

const (
	// DefaultAccount is the account that flags and variables describe, on a network that has several.
	DefaultAccount = "default"
	maxAccounts    = 1000
)

// Network describes a kind of network. The settings, init, doctor and status know no more of one than this.
type Network struct {
	// Kind, such as "relay", is the noun for it in messages, and starts the codes of its problems.
	Kind string
	// Title is its full name, and Invitation the question with which init offers it.
	Title, Invitation string
	// Credential is the noun for its secret, such as "token".
	Credential string
	// Key is its section of the own file. With HasAccounts, that holds a section for each account, by name.
	Key         string
	HasAccounts bool
	// Plugin is the dotted path in openclaw.json of the plugin that it replaces, if any.
	// With HasAccounts, that has the form of a channel: a switch, and accounts that have a switch each.
	Plugin string
	// Define returns the table and the functions of an account, bound to new, empty settings.
	Define func(name string) Definition
}

// Definition is what a network says of one account. Only Table and Connect are needed.
type Definition struct {
	Table []Setting
	// Settings points to the struct that Table fills.
	Settings any
	// Finish completes those settings, and checks them against the network's earlier accounts.
	Finish func(earlier []Account) error
	// Connect makes the connector. It dials nothing.
	Connect func(log *slog.Logger) task.Connector
	// Note is what init should tell the owner of these settings, or "".
	Note func() string
	// Registration is for a network on which init can create the agent.
	Registration *Registration
}

// Registration is how init creates an agent on a network.
type Registration struct {
	// NameKey is the setting that holds the agent's name. A refusal with RemovedCode calls for a new name.
	NameKey, RemovedCode string
	Register             func(ctx context.Context, description string) error
}

// Account is one identity on a network.
type Account struct {
	Definition
	Network *Network
	// Name is "" on a network that has no accounts.
	Name    string
	Enabled bool
}

// Section is the account's place in the own file, with its switch as the first row.
func (a *Account) Section() Section {
	path := []string{a.Network.Key}
	if a.Network.HasAccounts {
		path = append(path, a.Name)
	}
	enabled := Setting{Key: "enabled", Value: Switch(&a.Enabled), Doc: "`false` turns it off, whatever else is set"}
	return Section{Path: path, Table: append([]Setting{enabled}, a.Table...)}
}

// Peer names the account's peer in a sentence.
func (a *Account) Peer() string {
	if a.Network.HasAccounts {
		return "the " + a.Network.Kind + " of the account " + a.Name
	}
	return "the " + a.Network.Kind
}

// Account returns an account with nothing set.
func (n *Network) Account(name string) *Account {
	return &Account{Definition: n.Define(name), Network: n, Name: name}
}

// accounts loads the enabled accounts of a network, in the order of their names.
func (l *loader) accounts(network *Network) (enabled []Account) {
	names := []string{""}
	if network.HasAccounts {
		names = l.accountNames(network)
	}
	for _, name := range names {
		account := l.account(network, name)
		if account == nil {
			continue
		}
		if l.draft != nil {
			l.draft.Found = append(l.draft.Found, *account)
		}
		if !account.Enabled {
			continue
		}
		if account.Finish != nil {
			if err := account.Finish(enabled); err != nil {
				l.Add(source.Problem{Where: l.own.Get(account.Section().Path...).Key, Message: err.Error()})
			}
		}
		enabled = append(enabled, *account)
	}
	return enabled
}

func (l *loader) accountNames(network *Network) []string {
	own, channel := l.own.Get(network.Key).AsObject(), l.inOpenClaw(network.Plugin)
	theirs := channel.Get("accounts").AsObject()
	if own.Broken != nil {
		l.Add(*own.Broken)
	}
	if theirs.Broken != nil && l.isOn(channel) {
		l.Add(*theirs.Broken)
	}
	names := slices.Concat(own.Keys(), theirs.Keys())
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > maxAccounts {
		l.Add(source.Problem{Where: network.Key, Message: fmt.Sprintf("there are more than %d accounts", maxAccounts)})
		return nil
	}
	if at, found := slices.BinarySearch(names, DefaultAccount); !found {
		names = slices.Insert(names, at, DefaultAccount)
	}
	return names
}

// isOn reads the switch of an object in openclaw.json.
func (l *loader) isOn(n source.Node) bool {
	on := true
	set(l, &on, parseBool, n.Get("enabled"))
	return on
}

// account returns nil if no source has the account. The settings of one that is turned off are not parsed.
func (l *loader) account(network *Network, name string) *Account {
	account, channel := network.Account(name), l.inOpenClaw(network.Plugin)
	section, plugin := account.Section(), channel
	if network.HasAccounts {
		plugin = channel.Get("accounts", name)
	}
	choices := l.choose(section, plugin, !network.HasAccounts || name == DefaultAccount)
	// The first source that has something without which the account could not work.
	first := fromDefault
	for i, row := range section.Table {
		if row.Required && choices[i].isGiven() {
			first = min(first, choices[i].origin)
		}
	}
	ownSwitch := choices[0]
	isListed := network.HasAccounts && (l.own.Get(section.Path...).Value != nil || plugin.Value != nil)
	exists := isListed || first != fromDefault || ownSwitch.IsSet()
	if exists || !network.HasAccounts {
		l.gather(section, choices)
	}
	if !exists {
		return nil
	}

	account.Enabled = true
	set(l, &account.Enabled, parseBool, ownSwitch.Node)
	if network.HasAccounts && !ownSwitch.IsSet() && (!l.isOn(channel) || !l.isOn(plugin)) {
		account.Enabled = false
		if l.draft != nil {
			// The plugin's switches are about to go. Whoever gives init a credential wants the account.
			account.Enabled = first <= fromProcess
			l.draft.File.Set(account.Enabled, section.Path, "enabled")
		}
	}
	if account.Enabled && network.HasAccounts && !source.IsPlainName(name) {
		l.Wrong(l.own.Get(section.Path...), "an account's name must be 1 to 64 bytes of printable text")
	} else if account.Enabled {
		l.read(section, choices)
	}
	return account
}
