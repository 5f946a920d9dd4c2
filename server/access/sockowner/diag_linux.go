package sockowner

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// socketID is struct inet_diag_sockid of sock_diag(7). Its ports and addresses are in network byte order.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                [2]uint32
}

// diagRequest is struct inet_diag_req_v2.
type diagRequest struct {
	Family, Protocol uint8
	_                [2]uint8 // extensions, padding
	_                uint32   // states, which only a dump uses
	ID               socketID
}

// diagReply is struct inet_diag_msg.
type diagReply struct {
	Family, State uint8
	_             [2]uint8 // timer, retransmissions
	ID            socketID
	_             [3]uint32 // expiry, queue lengths
	UID, Inode    uint32
}

// diagConn stays open, because opening it costs more than a lookup. Execute takes one caller at a time.
var diagConn = sync.OnceValues(func() (*netlink.Conn, error) { return netlink.Dial(unix.NETLINK_SOCK_DIAG, nil) })

// findSocket asks for one socket by its addresses, which is a hash lookup. A dump, as in
// vishvananda/netlink's SocketGet, would walk every socket of the machine and match only ports.
func findSocket(local, remote netip.AddrPort) (diagReply, error) {
	var reply diagReply
	request, err := binary.Append(nil, binary.NativeEndian, newRequest(local, remote))
	if err != nil {
		return reply, err
	}
	conn, err := diagConn()
	if err != nil {
		return reply, fmt.Errorf("sock_diag: %w", err)
	}
	header := netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request}
	messages, err := conn.Execute(netlink.Message{Header: header, Data: request})
	switch {
	case errors.Is(err, unix.ENOENT):
		return reply, ErrNotFound
	case err != nil:
		return reply, fmt.Errorf("sock_diag: %w", err)
	case len(messages) != 1:
		return reply, fmt.Errorf("sock_diag: %d replies to one request", len(messages))
	}
	_, err = binary.Decode(messages[0].Data, binary.NativeEndian, &reply)
	return reply, err
}

func newRequest(local, remote netip.AddrPort) diagRequest {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP}
	// The IPv4 lookup also finds an IPv6 socket with a v4-mapped address.
	if local.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET
	}
	id := &request.ID
	binary.BigEndian.PutUint16(id.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(id.RemotePort[:], remote.Port())
	copy(id.Local[:], local.Addr().Unmap().AsSlice())
	copy(id.Remote[:], remote.Addr().Unmap().AsSlice())
	// This finds a socket that is bound to the loopback device, and also one that is bound to none.
	id.Interface = loopbackIndex
	id.Cookie = [2]uint32{math.MaxUint32, math.MaxUint32} // INET_DIAG_NOCOOKIE
	return request
}
