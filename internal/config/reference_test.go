package config_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sideclaw/sideclaw/connectors"
	"github.com/sideclaw/sideclaw/internal/config"
)

var writeReference = flag.Bool("write-reference", false, "write the tables of docs/settings.md instead of checking them")

const (
	referencePath    = "../../docs/settings.md"
	referenceCommand = "go test ./internal/config -run TestReference -write-reference"
	// A new network's section goes before this heading.
	afterNetworks = "## Gateway and agents"
)

// markedTable is a comment that names some sections, and the table that follows it.
var markedTable = regexp.MustCompile(`(?m)^<!-- table: (.*) -->\n(?:\|.*\n)*`)

func TestReference(t *testing.T) {
	data, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	page := strings.ReplaceAll(string(data), "\r\n", "\n")
	want := reference(t, page, connectors.Networks())
	if *writeReference {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if d := diff(want, page); d != "" {
		t.Errorf("docs/settings.md is stale; run `%s`\n%s", referenceCommand, d)
	}
}

func TestANewNetworkGetsASectionOfTheReference(t *testing.T) {
	network := &config.Network{Title: "Pager", Key: "pager", Define: func(string) config.Definition {
		return config.Definition{Table: []config.Setting{{Key: "pin", Variable: "PAGER_PIN", Value: config.Secret(nil, config.ParseLine), Doc: "The PIN"}}}
	}}
	got := reference(t, afterNetworks+"\n<!-- table: gateway guest api limits log -->\n", []*config.Network{network})
	if !strings.HasPrefix(got, "## Pager\n") || !strings.Contains(got, "| `pin` † | `PAGER_PIN` |  | The PIN |") {
		t.Errorf("got:\n%s", got)
	}
}

func TestNoTwoRowsShareAName(t *testing.T) {
	seen := map[string]bool{}
	for _, section := range config.Table(connectors.Networks()) {
		for _, row := range section.Table {
			for _, name := range []string{section.Key(row.Key), row.Variable, row.Flag} {
				if name != "" && seen[name] {
					t.Errorf("%s is used twice", name)
				}
				seen[name] = true
			}
			if row.Doc == "" || row.Value.IsSecret && row.Flag != "" {
				t.Errorf("%s has no documentation, or is a secret with a flag", section.Key(row.Key))
			}
		}
	}
}

// reference returns the page with each marked table as the rows have it.
func reference(t *testing.T, page string, networks []*config.Network) string {
	for _, network := range networks {
		if marker := "<!-- table: " + network.Key + " -->\n"; !strings.Contains(page, marker) {
			page = strings.Replace(page, afterNetworks, "## "+network.Title+"\n\n"+marker+"\n"+afterNetworks, 1)
		}
	}
	left := config.Table(networks)
	page = markedTable.ReplaceAllStringFunc(page, func(old string) string {
		marker, _, _ := strings.Cut(old, "\n")
		keys := strings.Fields(markedTable.FindStringSubmatch(old)[1])
		var sections []config.Section
		left = slices.DeleteFunc(left, func(section config.Section) bool {
			isHere := slices.Contains(keys, section.Path[0])
			if isHere {
				sections = append(sections, section)
			}
			return isHere
		})
		return marker + "\n" + markdownTable(sections)
	})
	for _, section := range left {
		t.Errorf("docs/settings.md needs a line <!-- table: %s -->", section.Path[0])
	}
	return page
}

func markdownTable(sections []config.Section) string {
	code := func(text string) string {
		if text == "" {
			return ""
		}
		return "`" + text + "`"
	}
	heading := "Key"
	var rows strings.Builder
	for _, section := range sections {
		for _, row := range section.Table {
			key := code(section.Key(row.Key))
			if len(sections) == 1 {
				key = code(row.Key)
				heading = "Key in " + code(strings.Replace(strings.Join(section.Path, "."), config.DefaultAccount, "<account>", 1))
			}
			if row.Value.IsSecret {
				key += " †"
			}
			if row.Plugin != "" {
				key += " ‡"
			}
			fmt.Fprintf(&rows, "| %s | %s | %s | %s |\n", key, code(row.Variable), cmp.Or(code(row.Default), row.Unset), row.Doc)
		}
	}
	return "| " + heading + " | Variable | Default | Meaning |\n|---|---|---|---|\n" + rows.String()
}
