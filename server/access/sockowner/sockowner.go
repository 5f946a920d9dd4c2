// Package sockowner asks the kernel which OS user owns a TCP socket of this machine. It works on Linux only.
package sockowner

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
)

// The reasons why a socket has no known owner.
var (
	ErrNotFound = errors.New("its socket is closed, or is not on this machine")
	ErrUnmapped = errors.New("its user has no id in sideclaw's user namespace")
)

// Supported returns why owners cannot be looked up here, or nil. It tries a connection of its own, because
// a kernel without the tcp_diag module takes the question and then finds no socket.
func Supported() error { return supported() }

var supported = sync.OnceValue(func() error {
	if errNotLinux != nil {
		return errNotLinux
	}
	uid, err := ownConnection()
	if err != nil {
		return fmt.Errorf("this system does not tell which user owns a socket (%w)", err)
	}
	if int(uid) != os.Geteuid() {
		return errors.New("this system names the wrong user as a socket's owner")
	}
	return nil
})

// ownConnection looks up the owner of a connection from this process to itself.
func ownConnection() (uint32, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	client, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	// Another user may have connected first, so accept until it is ours.
	for {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return 0, err
		}
		if conn.RemoteAddr().String() == client.LocalAddr().String() {
			uid, err := Peer(conn)
			return uid, errors.Join(err, conn.Close())
		}
		_ = conn.Close()
	}
}
