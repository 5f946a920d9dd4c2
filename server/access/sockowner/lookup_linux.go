package sockowner

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var errNotLinux error

// Peer returns the user that owns the other end of an accepted connection.
func Peer(conn *net.TCPConn) (uint32, error) {
	ours := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	theirs := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	// With no such connection, the kernel answers with whoever listens on that port, so the state matters.
	// A client that has only shut down its sending side is in FIN_WAIT, and still waits for its answer.
	uid, err := owner(theirs, ours, unix.BPF_TCP_ESTABLISHED, unix.BPF_TCP_FIN_WAIT1, unix.BPF_TCP_FIN_WAIT2)
	if err != nil {
		return 0, err
	}
	// After a reset, the request can still be read here while the client's port already serves another
	// user's connection. No two connections have the same addresses at once, so if ours is alive
	// after the lookup, the socket that was found is its other end.
	if !isConnected(conn) {
		return 0, ErrNotFound
	}
	return uid, nil
}

// Listener returns the user that owns the socket listening at a local address.
func Listener(address netip.AddrPort) (uint32, error) {
	return owner(address, netip.AddrPortFrom(address.Addr(), 0), unix.BPF_TCP_LISTEN)
}

// owner returns the user of the socket with these addresses, which must be in one of the states.
func owner(local, remote netip.AddrPort, states ...uint8) (uint32, error) {
	socket, err := findSocket(local, remote)
	switch {
	case err != nil:
		return 0, err
	// A socket that its process has closed lingers with no inode, and may be reported as root's.
	case socket.Inode == 0 || !slices.Contains(states, socket.State):
		return 0, ErrNotFound
	case strconv.FormatUint(uint64(socket.UID), 10) == unmappedUID():
		return 0, ErrUnmapped
	}
	return socket.UID, nil
}

func isConnected(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var peerErr error
	err = raw.Control(func(fd uintptr) { _, peerErr = unix.Getpeername(int(fd)) })
	return err == nil && peerErr == nil
}

// unmappedUID is the one id that the kernel reports for all users outside our user namespace.
// It is empty if every user has an id here.
var unmappedUID = sync.OnceValue(func() string {
	mapping, _ := os.ReadFile("/proc/self/uid_map")
	if slices.Equal(strings.Fields(string(mapping)), []string{"0", "0", "4294967295"}) {
		return ""
	}
	overflow, _ := os.ReadFile("/proc/sys/kernel/overflowuid")
	return cmp.Or(strings.TrimSpace(string(overflow)), "65534")
})
