package setup

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sideclaw/sideclaw/internal/cli/skill"
	"github.com/sideclaw/sideclaw/internal/config"
)

// placeVariables say where OpenClaw's files and gateway are. The own file has no key for them.
var placeVariables = []string{"OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH", "OPENCLAW_INCLUDE_ROOTS", "OPENCLAW_GATEWAY_PORT"}

// service is a definition for the system's service manager. It holds no secret.
type service struct {
	kind, path, content string
	// start is the command that starts it, now and at each login.
	start string
}

// serviceFor returns nil on a system that has neither systemd nor launchd.
func serviceFor(goos, program string, settings config.Settings) *service {
	home, _ := os.UserHomeDir()
	arguments := []string{program, "serve", "--state-dir", settings.StateDir, "--config", settings.Files.Own.Path}
	var variables [][2]string
	for _, name := range placeVariables {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, [2]string{name, value})
		}
	}
	switch {
	case home == "":
	case goos == "linux":
		return &service{
			"a systemd user unit", filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "systemd", "user", "sideclaw.service"),
			systemdUnit(arguments, variables), "systemctl --user daemon-reload && systemctl --user enable --now sideclaw",
		}
	case goos == "darwin":
		path := filepath.Join(home, "Library", "LaunchAgents", "sideclaw.plist")
		return &service{
			"a launchd agent", path, launchdAgent(arguments, variables, filepath.Join(settings.StateDir, "sideclaw.log")),
			"launchctl bootstrap gui/$(id -u) " + skill.Quote(path),
		}
	}
	return nil
}

func systemdUnit(arguments []string, variables [][2]string) string {
	quote := func(word string) string { return strings.ReplaceAll(strconv.Quote(word), "%", "%%") }
	var unit strings.Builder
	unit.WriteString("[Unit]\nDescription=sideclaw\n\n[Service]\nExecStart=" + quote(arguments[0]))
	for _, argument := range arguments[1:] {
		unit.WriteString(" " + strings.ReplaceAll(quote(argument), "$", "$$"))
	}
	for _, variable := range variables {
		unit.WriteString("\nEnvironment=" + quote(variable[0]+"="+variable[1]))
	}
	unit.WriteString("\nRestart=on-failure\nRestartSec=5\nTimeoutStopSec=30\n\n[Install]\nWantedBy=default.target\n")
	return unit.String()
}

func launchdAgent(arguments []string, variables [][2]string, log string) string {
	var words, environment strings.Builder
	for _, argument := range arguments {
		fmt.Fprintf(&words, "<string>%s</string>", html.EscapeString(argument))
	}
	for _, variable := range variables {
		fmt.Fprintf(&environment, "<key>%s</key><string>%s</string>", variable[0], html.EscapeString(variable[1]))
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>sideclaw</string>
  <key>ProgramArguments</key><array>%s</array>
  <key>EnvironmentVariables</key><dict>%s</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>30</integer>
  <key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`, &words, &environment, html.EscapeString(log))
}
