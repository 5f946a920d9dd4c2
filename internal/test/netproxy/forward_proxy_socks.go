package netproxy

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"strconv"
)

// The numbers of SOCKS5 (RFC 1928) and of its password login (RFC 1929).
const (
	socksVersion      = 5
	socksLoginVersion = 1
	socksNoLogin      = 0
	socksPassword     = 2
	socksIPv4         = 1
	socksHostName     = 3
	socksSucceeded    = 0
	socksNotAllowed   = 2
)

// socksReader gives zeros after a read error. The handshake then fails, for lack of a login or of a route.
type socksReader struct{ *bufio.Reader }

func (r socksReader) next(n int) []byte {
	data := make([]byte, n)
	_, _ = io.ReadFull(r, data)
	return data
}

// counted reads a length byte and that many bytes.
func (r socksReader) counted() string { return string(r.next(int(r.next(1)[0]))) }

// acceptSOCKS takes only host names, so a client that resolves them itself is refused.
func (p *ForwardProxy) acceptSOCKS(client net.Conn) (Route, bool) {
	in := socksReader{bufio.NewReader(client)}
	if !p.logInSOCKS(in, client) {
		return Route{}, false
	}
	header := in.next(4) // version, command, reserved, address type
	if header[3] != socksHostName {
		return Route{}, false
	}
	host := in.counted()
	port := binary.BigEndian.Uint16(in.next(2))
	route, known := p.lookUp(net.JoinHostPort(host, strconv.Itoa(int(port))))
	_, err := client.Write([]byte{socksVersion, socksStatus(known), 0, socksIPv4, 0, 0, 0, 0, 0, 0})
	return route, known && err == nil
}

func (p *ForwardProxy) logInSOCKS(in socksReader, client net.Conn) bool {
	if in.next(1)[0] != socksVersion {
		return false
	}
	in.counted() // the methods that the client offers
	if p.opts.User == "" {
		_, err := client.Write([]byte{socksVersion, socksNoLogin})
		return err == nil
	}
	_, _ = client.Write([]byte{socksVersion, socksPassword})
	if in.next(1)[0] != socksLoginVersion {
		return false
	}
	user := in.counted()
	password := in.counted()
	allowed := user == p.opts.User && password == p.opts.Password
	_, err := client.Write([]byte{socksLoginVersion, socksStatus(allowed)})
	return allowed && err == nil
}

func socksStatus(allowed bool) byte {
	if allowed {
		return socksSucceeded
	}
	return socksNotAllowed
}
