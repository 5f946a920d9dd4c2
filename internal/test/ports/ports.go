// Package ports reserves loopback ports for servers that cannot take port 0, or that must
// come back on the same port.
//
// A reservation is a socket that is bound and never listens. While it is open, the system gives
// the port to nobody who asks for any port, and refuses connections to it. A server that names the
// port can still listen on it, as often as it likes, since Go, Node and Python set SO_REUSEADDR.
package ports

import (
	"fmt"
	"runtime"
	"strconv"
	"syscall"
	"testing"
)

// Reserve holds a port until release is called. If want is 0, the system chooses it.
func Reserve(want int) (port int, release func(), err error) {
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, nil, fmt.Errorf("reserving a port: %w", err)
	}
	release = func() { _ = syscall.Close(socket) }

	// Other systems share a port only between the wildcard address and a specific one.
	address := &syscall.SockaddrInet4{Port: want}
	if runtime.GOOS == "linux" {
		address.Addr = [4]byte{127, 0, 0, 1}
	}
	var bound syscall.Sockaddr
	err = syscall.Bind(socket, address)
	if err == nil {
		// Only after the bind, which must fail if someone else has the port.
		err = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	if err == nil {
		bound, err = syscall.Getsockname(socket)
	}
	if err != nil {
		release()
		return 0, nil, fmt.Errorf("reserving a port: %w", err)
	}
	return bound.(*syscall.SockaddrInet4).Port, release, nil
}

// Hold reserves a port until the test ends.
func Hold(t testing.TB) string {
	t.Helper()
	port, release, err := Reserve(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return strconv.Itoa(port)
}
