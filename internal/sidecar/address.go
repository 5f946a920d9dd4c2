package sidecar

import (
	"net"
	"os"
	"path/filepath"

	"github.com/sideclaw/sideclaw/internal/statedir"
)

func localURL(bound *net.TCPAddr, tls bool) string {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if tls {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

func publishAddress(stateDir, url string) error {
	return statedir.WriteLine(stateDir, statedir.URLFile, url)
}

func withdrawAddress(stateDir string) { _ = os.Remove(filepath.Join(stateDir, statedir.URLFile)) }
