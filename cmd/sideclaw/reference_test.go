package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var writeReference = flag.Bool("write-reference", false, "write docs/cli.md instead of checking it")

const (
	referencePath    = "../../docs/cli.md"
	referenceCommand = "go test ./cmd/sideclaw -run TestReference -write-reference"
)

func TestReference(t *testing.T) {
	want := reference(t)
	if *writeReference {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, strings.ReplaceAll(string(got), "\r\n", "\n")); diff != "" {
		t.Errorf("docs/cli.md is stale; run `%s`\n%s", referenceCommand, diff)
	}
}

// reference fills testdata/cli.md with what the commands say of themselves.
func reference(t *testing.T) string {
	var index, sections strings.Builder
	var describe func(*cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, command := range parent.Commands() {
			if command.Hidden {
				continue
			}
			if command.HasSubCommands() {
				describe(command)
				continue
			}
			name := strings.TrimPrefix(command.CommandPath(), "sideclaw ")
			fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), command.Short)
			about := command.Long
			if about == "" {
				about = command.Short + "."
			}
			fmt.Fprintf(&sections, "\n### %s\n\n```text\n%s %s\n```\n\n%s\n", name, parent.CommandPath(), command.Use, about)
			var shared []string
			if command.Flags().Lookup("url") != nil {
				shared = []string{"url", "cert-file", "json"}
			}
			if table := flagTable(command.LocalFlags(), shared...); table != "" {
				sections.WriteString("\n" + table)
			}
			if command.Example != "" {
				fmt.Fprintf(&sections, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+command.Example, "\n  ", "\n"))
			}
		}
	}
	root := rootCommand()
	describe(root)
	status, _, err := root.Find([]string{"status"})
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("testdata/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(
		"\r\n", "\n", "{{regenerate}}", referenceCommand,
		"{{index}}", strings.TrimSpace(index.String()), "{{commands}}", strings.TrimSpace(sections.String()),
		"{{global flags}}", strings.TrimSpace(flagTable(root.PersistentFlags())),
		"{{client flags}}", strings.TrimSpace(flagTable(status.LocalFlags())),
	).Replace(string(page))
}

func flagTable(flags *pflag.FlagSet, leftOut ...string) string {
	var rows strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || slices.Contains(leftOut, f.Name) {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		if !slices.Contains([]string{"", "false", "[]", "0"}, f.DefValue) {
			usage += " (default " + strings.Trim(f.DefValue, "[]") + ")"
		}
		fmt.Fprintf(&rows, "| `%s` | %s |\n", strings.TrimSpace("--"+f.Name+" "+value), strings.NewReplacer("|", `\|`, "<", `\<`).Replace(usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "| Flag | Meaning |\n|---|---|\n" + rows.String()
}
