package server

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sideclaw/sideclaw/server/access"
	"github.com/sideclaw/sideclaw/server/access/sockowner"
)

// remoteAddr is a client's address together with its OS user. The address is
// the only part of a connection that gRPC hands to interceptors.
type remoteAddr struct {
	*net.TCPAddr
	// user asks the kernel once for each connection, and only if a request needs the answer.
	user func() (osUser, error)
}

// osUser is the owner of a client's socket.
type osUser struct {
	uid uint32
	// admitted says that it needs no token.
	admitted bool
}

// addrOf returns the address of a connection's client.
func (g *guard) addrOf(conn *net.TCPConn) *remoteAddr {
	return &remoteAddr{
		TCPAddr: conn.RemoteAddr().(*net.TCPAddr),
		user:    sync.OnceValues(func() (osUser, error) { return g.lookUpUser(conn) }),
	}
}

func (g *guard) lookUpUser(conn *net.TCPConn) (osUser, error) {
	err := access.CheckLocalUsers(g.LocalUsers)
	if err != nil {
		return osUser{}, err
	}
	uid, err := sockowner.Peer(conn)
	if err != nil {
		return osUser{}, fmt.Errorf("the caller's OS user is unknown: %w", err)
	}
	admitted := slices.Contains(g.LocalUsers, uid)
	if !admitted && g.AdmitGatewayUser {
		gatewayUID, err := g.gatewayUser()
		admitted = err == nil && uid == gatewayUID
	}
	return osUser{uid, admitted}, nil
}

// gatewayUser returns the user that listens at the gateway's address, if that is on loopback.
func (g *guard) gatewayUser() (uint32, error) {
	gateway, err := url.Parse(g.gatewayURL)
	if err != nil {
		return 0, err
	}
	// A name will not do: localhost has two addresses, and different users may listen on them.
	address, err := netip.ParseAddrPort(gateway.Host)
	if err != nil || !address.Addr().IsLoopback() {
		return 0, errors.New("the gateway is not at a loopback address")
	}
	return sockowner.Listener(address)
}

// settingWith is the setting that admits one more user. It names the others too, since it replaces the default.
func (g *guard) settingWith(uid uint32) string {
	uids := append(slices.Clone(g.LocalUsers), uid)
	if g.AdmitGatewayUser {
		gatewayUID, err := g.gatewayUser()
		if err == nil {
			uids = append(uids, gatewayUID)
		}
	}
	slices.Sort(uids)
	var words []string
	for _, id := range slices.Compact(uids) {
		words = append(words, strconv.FormatUint(uint64(id), 10))
	}
	return "SIDECLAW_API_LOCAL_USERS=" + strings.Join(words, ",")
}
