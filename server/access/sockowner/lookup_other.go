//go:build !linux

package sockowner

import (
	"errors"
	"net"
	"net/netip"
)

var errNotLinux = errors.New("only Linux tells which user owns a socket")

// Peer returns the user that owns the other end of an accepted connection.
func Peer(*net.TCPConn) (uint32, error) { return 0, errNotLinux }

// Listener returns the user that owns the socket listening at a local address.
func Listener(netip.AddrPort) (uint32, error) { return 0, errNotLinux }
