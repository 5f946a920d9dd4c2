package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// Proxy is a forward proxy that the environment names. A nil *Proxy is a direct connection.
type Proxy struct {
	url *url.URL
	// variable is the environment variable that names it.
	variable string
}

// ProxyError says that a proxy gave no connection to the peer. It never holds the proxy's credentials.
type ProxyError struct {
	// Variable is the environment variable that names the proxy.
	Variable string
	// Address is the proxy's scheme, host and port, or "" if the variable cannot be read.
	Address string
	Err     error
}

func (e *ProxyError) Error() string {
	if e.Address == "" {
		return fmt.Sprintf("the proxy in %s %v", e.Variable, e.Err)
	}
	return fmt.Sprintf("the proxy %s %v", e.Address, e.Err)
}

// Unwrap presents the failure as a failed dial, which tells callers that the peer has received nothing.
func (e *ProxyError) Unwrap() error { return &net.OpError{Op: "dial", Net: "tcp", Err: e.Err} }

// Remedy says what the owner can do.
func (e *ProxyError) Remedy() string {
	return "sideclaw keeps trying. Check the proxy, and its address and credentials in " + e.Variable +
		", or list the host in NO_PROXY. Restart sideclaw after changing either."
}

// ProxyFor returns the proxy for an http, https, ws or wss URL, or nil if there is none.
//
// It differs from http.ProxyFromEnvironment in reporting a value that is not a proxy's
// URL. That function connects directly then, or takes part of a password for the host.
func ProxyFor(target *url.URL) (*Proxy, error) {
	scheme := strings.Replace(target.Scheme, "ws", "http", 1)
	variable, value := lookUpVariable(scheme + "_proxy")
	if value == "" || bypassesProxy(scheme, target.Host) {
		return nil, nil
	}
	address, err := parseProxyURL(value)
	if err != nil {
		return nil, &ProxyError{Variable: variable, Err: err}
	}
	return &Proxy{url: address, variable: variable}, nil
}

// lookUpVariable reads a variable in upper case or else in lower case, and says which it was.
func lookUpVariable(name string) (variable, value string) {
	variable = strings.ToUpper(name)
	if os.Getenv(variable) == "" {
		variable = strings.ToLower(name)
	}
	return variable, strings.TrimSpace(os.Getenv(variable))
}

// bypassesProxy reports whether a host is loopback or is listed in NO_PROXY.
func bypassesProxy(scheme, host string) bool {
	// httpproxy applies its rules only when it has a proxy to offer.
	const anyProxy = "proxy.invalid"
	_, noProxy := lookUpVariable("no_proxy")
	rules := httpproxy.Config{HTTPProxy: anyProxy, HTTPSProxy: anyProxy, NoProxy: noProxy}
	// It knows "localhost" in lower case only, while the settings allow plain text to any spelling.
	chosen, _ := rules.ProxyFunc()(&url.URL{Scheme: scheme, Host: strings.ToLower(host)})
	return chosen == nil
}

// parseProxyURL fills in the default scheme and port. Its errors quote nothing of the value.
func parseProxyURL(value string) (*url.URL, error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	address, err := url.Parse(value)
	// An @ after the host is the end of a password with a bare /, ? or # in it.
	if err != nil || address.Hostname() == "" || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return nil, errors.New("is not a valid URL; special characters in a password must be percent-encoded")
	}
	defaultPort, supported := proxyPorts[address.Scheme]
	if !supported {
		return nil, errors.New("must start with http://, https://, socks5:// or socks5h://")
	}
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), defaultPort))
	return address, nil
}

// String is the proxy's address without its credentials.
func (p *Proxy) String() string { return p.url.Scheme + "://" + p.url.Host }

// Annotate names the proxy in the error of a call that went through it,
// since a broken tunnel looks just like a broken peer.
func (p *Proxy) Annotate(err error) error {
	_, named := errors.AsType[*ProxyError](err)
	if p == nil || named {
		return err
	}
	return fmt.Errorf("%w (through the proxy %s)", err, p)
}
