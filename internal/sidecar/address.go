package sidecar

import (
	"net"
	"os"
	"path/filepath"
	"strings"
)

// AddressFile holds the API's URL on one line, in the state folder, while sideclaw runs.
const AddressFile = "api-url"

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

func publishAddress(stateDir, url string) error { return writePrivate(stateDir, AddressFile, url) }

func withdrawAddress(stateDir string) { _ = os.Remove(filepath.Join(stateDir, AddressFile)) }

// Address returns the URL that the sideclaw of a state folder recorded. After a
// crash it may be stale, so only a call shows that something is there.
func Address(stateDir string) (string, error) {
	data, err := os.ReadFile(filepath.Join(stateDir, AddressFile))
	return strings.TrimSpace(string(data)), err
}
