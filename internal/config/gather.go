package config

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Gather returns an own file that needs neither the variables nor the old
// plugins' settings: it takes in both, in the order of [Load]. References to
// variables and secret files stay references, and disabled accounts come along.
// It fails only if something would be lost by writing that file.
func Gather(options Options) (File, error) {
	l := newLoader(options)
	if own := l.readOwn(l.stateDir()); !own.Exists {
		l.report = report{} // a named file is about to be made
	}
	l.readOpenClaw()
	var file File
	l.gather(&file.Hub, true, l.own.get("hub"), only(l.hubPlugin(), "apiKey", "agentName", "hubUrl", "apiUrl"))
	l.gather(&file.API, true, l.own.get("api"))
	l.gather(&file.Guest, true, l.own.get("guest"))
	l.gather(&file.Limits, true, l.own.get("limits"))
	l.gather(&file.Log, true, l.own.get("log"))
	l.gather(&file.Gateway, true, l.own.get("gateway"))
	// A copy of the secret that openclaw.json holds would go stale.
	if given := l.peek(l.env("OPENCLAW_GATEWAY_TOKEN")); given != "" && l.openclaw.get("gateway", "auth", "token").value == given {
		file.Gateway.Token = ""
	}

	own, channel := l.own.get("relays"), l.openclaw.get("channels", "arp")
	names := slices.Concat(own.keys(), channel.get("accounts").keys())
	if l.hasEnvAccount() {
		names = append(names, EnvAccount)
	}
	if len(names) > 0 {
		file.Relays = map[string]RelayFile{}
	}
	for _, name := range names {
		var relay RelayFile
		plugin := channel.get("accounts", name)
		l.gather(&relay, name == EnvAccount, own.get(name), only(plugin, "relayUrl", "token", "agentId", "agentUuid", "channels"))
		if !own.get(name, "enabled").isSet() && (!l.isEnabled(plugin.get("enabled")) || !l.isEnabled(channel.get("enabled"))) {
			relay.Enabled = ValueOf(name == EnvAccount && l.hasEnvAccount())
		}
		file.Relays[name] = relay
	}
	return file, l.err()
}

// only leaves an object just these keys.
func only(n node, keys ...string) node {
	fields := object{}
	for _, key := range keys {
		fields[key] = n.get(key)
	}
	n.value = fields
	return n
}

// gather fills a section of a File from the first source that has each setting.
func (l *loader) gather(section any, withVariables bool, sources ...node) {
	dst := reflect.ValueOf(section).Elem()
	fields := slices.Collect(dst.Type().Fields())
	if withVariables {
		variables := object{}
		for _, field := range fields {
			variables[keyOf(field)] = l.asWritten(field.Tag.Get("env"))
		}
		sources = slices.Insert(sources, 0, node{value: variables})
	}
	for i, field := range fields {
		key := keyOf(field)
		for _, source := range sources {
			if first(source.get(key), source.get(partner(key))).isSet() {
				l.decode(l.withoutRef(source.get(key)), dst.Field(i))
				break
			}
		}
	}
}

// partner is the key that makes one setting together with key.
func partner(key string) string {
	switch bare, isFile := strings.CutSuffix(key, "File"); {
	case isFile:
		return bare
	case key == "hubUrl":
		return "apiUrl"
	case key == "apiUrl":
		return "hubUrl"
	}
	return key + "File"
}

// asWritten is a variable's value as a file would have to hold it.
func (l *loader) asWritten(variable string) node {
	n := l.env(variable)
	value := l.peek(n)
	if strings.HasSuffix(variable, "_FILE") {
		value = l.path(n)
	}
	return node{value: variableUse().ReplaceAllString(value, "$$$0")}
}

// withoutRef puts text in the place of one of OpenClaw's secret references,
// or nothing if it cannot be followed.
func (l *loader) withoutRef(n node) node {
	if _, isRef := n.value.(object); !isRef || n.file == l.own.file {
		return n
	}
	if id := l.peek(n.get("id")); l.peek(n.get("source")) == "env" && isVariableName(id) {
		return node{value: "${" + id + "}"}
	}
	var value string
	if fetch, err := l.refFetcher(n); err == nil {
		value, _ = fetch()
	}
	return node{value: trim(value)}
}

// useDraft reads Options.Draft as if it were the file at path.
func (l *loader) useDraft(path string) {
	data, err := json.Marshal(l.options.Draft)
	l.own = parseNode(path, string(data), err)
	l.drafted = map[string]bool{}
	for _, section := range []any{HubFile{}, RelayFile{}, GatewayFile{}, APIFile{}, GuestFile{}, LimitsFile{}, LogFile{}} {
		for field := range reflect.TypeOf(section).Fields() {
			l.drafted[field.Tag.Get("env")] = true
		}
	}
}

// OpenClaw is openclaw.json as OpenClaw would see it.
type OpenClaw struct {
	// JSON has its includes merged, and those variables filled in that are set.
	JSON []byte
	// Path makes a path of that file absolute.
	Path func(string) string
}

// ReadOpenClaw reads all of openclaw.json, for the commands that set OpenClaw up.
func ReadOpenClaw(options Options) (OpenClaw, error) {
	l := newLoader(options)
	l.readOpenClaw()
	data, _ := json.Marshal(l.plain(l.openclaw))
	return OpenClaw{data, l.openclawPath}, l.err()
}

func (l *loader) plain(n node) any {
	if n.broken != nil {
		l.add(*n.broken)
	}
	switch value := n.value.(type) {
	case object:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = l.plain(field)
		}
		return fields
	case []node:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = l.plain(item)
		}
		return items
	case string:
		if text, err := l.expand(value); err == nil {
			return text
		}
	case float64:
		if _, err := json.Marshal(value); err != nil {
			return nil // JSON5 has Infinity and NaN
		}
	}
	return n.value
}
