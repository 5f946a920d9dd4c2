package rig

import (
	"context"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// NeedRoot skips a test that acts as other OS users, unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can make sockets and processes of other users")
	}
}

// AsUser runs do so that the sockets and files that it makes on this goroutine belong to another user.
func AsUser(uid int, do func()) {
	// The kernel takes a new socket's owner from the thread's file system id.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Setfsuid(uid)
	defer func() { _ = unix.Setfsuid(os.Geteuid()) }()
	do()
}

// DialAs connects to an IP address and port from a socket of another user.
func DialAs(ctx context.Context, uid int, dialer net.Dialer, address string) (conn net.Conn, err error) {
	AsUser(uid, func() { conn, err = dialer.DialContext(ctx, "tcp", address) })
	return conn, err
}
