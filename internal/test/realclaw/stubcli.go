package realclaw

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// stubCLI stands in for Claude Code. It records how it was started, and fails.
const stubCLI = `#!/bin/sh
echo "$*" >> "$0.log"
exit 1
`

func (g *Gateway) stubPath() string { return filepath.Join(g.home, "stub", "claude") }

func (g *Gateway) installStubCLI() error {
	folder := filepath.Dir(g.stubPath())
	g.env = append(slices.Clone(g.env), "PATH="+folder+string(os.PathListSeparator)+os.Getenv("PATH"))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(g.stubPath(), []byte(stubCLI), 0o700)
}

// CLITurns counts the times that the stand-in for Claude Code was started, but for
// OpenClaw's own questions about its version and its login, which carry no message.
func (g *Gateway) CLITurns() int {
	log, _ := os.ReadFile(g.stubPath() + ".log") // absent until the first start
	turns := 0
	for line := range strings.Lines(string(log)) {
		if line != "--version\n" && !strings.HasPrefix(line, "auth status") {
			turns++
		}
	}
	return turns
}
