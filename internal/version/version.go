// Package version says which sideclaw this is.
package version

import (
	"runtime/debug"
	"strings"
)

// stamp is set by the release build with -ldflags -X.
var stamp string

// String returns the release's version, else the module's, else "dev".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return "dev"
}
