package sockowner_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access/sockowner"
)

const otherUser = 4711

func listen(t testing.TB, address string) *net.TCPListener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil && address != "127.0.0.1:0" {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	rig.Must(listener, err)(t)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.(*net.TCPListener)
}

func portOf(listener net.Listener) uint16 { return listener.Addr().(*net.TCPAddr).AddrPort().Port() }

func accept(t testing.TB, listener *net.TCPListener) *net.TCPConn {
	t.Helper()
	conn := rig.Must(listener.AcceptTCP())(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// connect returns both ends of a connection whose client belongs to uid.
func connect(t testing.TB, listener *net.TCPListener, uid int, dialer net.Dialer) (client, server *net.TCPConn) {
	t.Helper()
	conn := rig.Must(rig.DialAs(t.Context(), uid, dialer, listener.Addr().String()))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn), accept(t, listener)
}

func wantPeer(t *testing.T, server *net.TCPConn, want uint32) {
	t.Helper()
	if got, err := sockowner.Peer(server); got != want || err != nil {
		t.Errorf("got user %d, %v; want %d", got, err, want)
	}
}

func wantNoPeer(t *testing.T, server *net.TCPConn) {
	t.Helper()
	if got, err := sockowner.Peer(server); !errors.Is(err, sockowner.ErrNotFound) {
		t.Errorf("got user %d, %v; want none", got, err)
	}
}

func TestOwnUser(t *testing.T) {
	if err := sockowner.Supported(); err != nil {
		t.Fatal(err)
	}
	_, server := connect(t, listen(t, "127.0.0.1:0"), os.Geteuid(), net.Dialer{})
	wantPeer(t, server, uint32(os.Geteuid()))
}

func TestEachAddressFamily(t *testing.T) {
	rig.NeedRoot(t)
	for _, c := range []struct{ listen, dial string }{
		{"127.0.0.1:0", "127.0.0.1"}, {"[::1]:0", "::1"}, {"127.0.0.1:0", "::ffff:127.0.0.1"},
	} {
		t.Run(c.dial, func(t *testing.T) {
			listener := listen(t, c.listen)
			dialRaw(t, netip.AddrPortFrom(netip.MustParseAddr(c.dial), portOf(listener)))
			wantPeer(t, accept(t, listener), otherUser)
		})
	}
	t.Run("an IPv6 socket that accepts IPv4", func(t *testing.T) {
		// This is what a server on every address has. Go would make an IPv4 socket for a v4-mapped address.
		file := os.NewFile(uintptr(socket(t, unix.AF_INET6)), "listener")
		defer file.Close()
		mapped := &unix.SockaddrInet6{Addr: netip.MustParseAddr("::ffff:127.0.0.1").As16()}
		rig.Must(0, errors.Join(unix.Bind(int(file.Fd()), mapped), unix.Listen(int(file.Fd()), 1)))(t)
		listener := rig.Must(net.FileListener(file))(t).(*net.TCPListener)
		defer listener.Close()
		_, server := connect(t, listener, otherUser, net.Dialer{})
		wantPeer(t, server, otherUser)
	})
}

func socket(t *testing.T, family int) int {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		t.Skip("this machine has no IPv6")
	}
	return rig.Must(fd, err)(t)
}

// dialRaw connects as otherUser with the address's own family, as Java does with v4-mapped ones.
func dialRaw(t *testing.T, to netip.AddrPort) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	rig.AsUser(otherUser, func() {
		fd := socket(t, family)
		t.Cleanup(func() { _ = unix.Close(fd) })
		rig.Must(0, unix.Connect(fd, address))(t)
	})
}

func TestAClientBoundToTheLoopbackDevice(t *testing.T) {
	rig.NeedRoot(t)
	bind := func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { rig.Must(0, unix.BindToDevice(int(fd), "lo"))(t) })
	}
	_, server := connect(t, listen(t, "127.0.0.1:0"), otherUser, net.Dialer{Control: bind})
	wantPeer(t, server, otherUser)
}

func TestAClientThatHasStoppedSendingIsStillKnown(t *testing.T) {
	rig.NeedRoot(t)
	client, server := connect(t, listen(t, "127.0.0.1:0"), otherUser, net.Dialer{})
	rig.Must(0, client.CloseWrite())(t)
	rig.Must(io.ReadAll(server))(t)
	wantPeer(t, server, otherUser)
}

func TestConcurrentLookupsGetTheirOwnAnswers(t *testing.T) {
	rig.NeedRoot(t)
	listener := listen(t, "127.0.0.1:0")
	var lookups sync.WaitGroup
	for i := range 16 {
		_, server := connect(t, listener, otherUser+i, net.Dialer{})
		client, closed := connect(t, listener, otherUser, net.Dialer{})
		reset(t, client, closed)
		lookups.Go(func() {
			for range 100 {
				wantPeer(t, server, uint32(otherUser+i))
				wantNoPeer(t, closed)
			}
		})
	}
	lookups.Wait()
}

func TestAClosedClientIsNobody(t *testing.T) {
	client, server := connect(t, listen(t, "127.0.0.1:0"), os.Geteuid(), net.Dialer{})
	rig.Must(0, client.Close())(t)
	rig.Must(io.ReadAll(server))(t)
	wantNoPeer(t, server)
}

// reset ends a connection so that the client's port is free at once, and waits until the server's end knows.
func reset(t *testing.T, client, server *net.TCPConn) {
	rig.Must(0, errors.Join(client.SetLinger(0), client.Close()))(t)
	if _, err := io.ReadAll(server); !errors.Is(err, unix.ECONNRESET) {
		t.Fatalf("the server's end saw %v, want a reset", err)
	}
}

func TestTheNextUserOfAPortIsNotTakenForTheLast(t *testing.T) {
	rig.NeedRoot(t)
	listener := listen(t, "127.0.0.1:0")
	// No other test binds this loopback address, so its port can be bound again.
	anyPort := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 77)}}
	t.Run("a connection", func(t *testing.T) {
		client, first := connect(t, listener, otherUser, anyPort)
		reset(t, client, first)
		_, second := connect(t, listener, 0, net.Dialer{LocalAddr: client.LocalAddr()})
		wantNoPeer(t, first)
		wantPeer(t, second, 0)
	})
	t.Run("a listener", func(t *testing.T) {
		client, server := connect(t, listener, otherUser, anyPort)
		reset(t, client, server)
		defer rig.Must(net.Listen("tcp", client.LocalAddr().String()))(t).Close()
		wantNoPeer(t, server)
	})
}

func TestListener(t *testing.T) {
	rig.NeedRoot(t)
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			var listener net.Listener
			rig.AsUser(otherUser, func() { listener = listen(t, address) })
			bound := listener.Addr().(*net.TCPAddr).AddrPort()
			if got, err := sockowner.Listener(bound); got != otherUser || err != nil {
				t.Errorf("got user %d, %v", got, err)
			}
			_ = listener.Close()
			if got, err := sockowner.Listener(bound); !errors.Is(err, sockowner.ErrNotFound) {
				t.Errorf("once closed, got user %d, %v", got, err)
			}
		})
	}
}

// BenchmarkPeer is the cost for each connection. It must not grow with the number of open sockets.
func BenchmarkPeer(b *testing.B) {
	for _, others := range []int{0, 4000} {
		b.Run(fmt.Sprintf("beside %d connections", others), func(b *testing.B) {
			listener := listen(b, "127.0.0.1:0")
			for range others {
				connect(b, listener, os.Geteuid(), net.Dialer{})
			}
			_, server := connect(b, listener, os.Geteuid(), net.Dialer{})
			b.ReportAllocs()
			for b.Loop() {
				if _, err := sockowner.Peer(server); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
