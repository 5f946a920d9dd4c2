package sandbox

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Refusal is a way for a [Gateway] to turn down a correct handshake.
type Refusal int

// The refusals. For a bad secret, change [GatewayOptions.Token].
const (
	NoRefusal       Refusal = iota
	PairingRequired         // NOT_PAIRED, naming PairingRequestID
	NoScopes                // hello-ok that grants nothing
	Protocol3               // an older gateway: hello-ok for a range that has 3, else a mismatch
	Starting                // UNAVAILABLE, retry in 500 ms
	LockedOut               // AUTH_RATE_LIMITED, retry in 5 minutes
)

// PairingRequestID is the request that PairingRequired asks to have approved.
const PairingRequestID = "5a4db0c5-0000-4000-8000-000000000001"

type connectParams struct {
	MinProtocol, MaxProtocol int
	Client                   struct{ ID, Mode, Version, Platform, DeviceFamily string }
	Role                     string
	Scopes, Caps             []string
	Auth                     struct{ Token, Password string }
	Device                   *struct {
		ID, PublicKey, Signature, Nonce string
		SignedAt                        int64
	}
}

type helloOK struct {
	Type     string `json:"type"`
	Protocol int    `json:"protocol"`
	Server   struct {
		Version string `json:"version"`
		BootID  string `json:"bootId,omitempty"`
	} `json:"server"`
	Features struct {
		Methods []string `json:"methods"`
	} `json:"features"`
	Auth struct {
		Role   string   `json:"role"`
		Scopes []string `json:"scopes"`
	} `json:"auth,omitzero"`
	Snapshot struct {
		UptimeMs int64 `json:"uptimeMs"`
		Defaults struct {
			Agent string `json:"defaultAgentId"`
		} `json:"sessionDefaults"`
	} `json:"snapshot"`
	Policy struct {
		MaxPayload       int   `json:"maxPayload"`
		MaxBufferedBytes int   `json:"maxBufferedBytes"`
		TickIntervalMs   int64 `json:"tickIntervalMs"`
	} `json:"policy"`
}

func (g *Gateway) handshake(r *gatewayRequest) *gatewayError {
	if r.Method != "connect" { //nolint:usestdlibvars // not the HTTP method
		return invalid("invalid handshake: first request must be connect")
	}
	var p connectParams
	if failure := r.decode(&p, "minProtocol maxProtocol client caps commands permissions pathEnv role scopes device auth locale userAgent"); failure != nil {
		return failure
	}
	hello := helloOK{Type: "hello-ok", Protocol: 4}
	if g.opts.Refuse == Protocol3 {
		hello.Protocol = 3
	}
	client := r.client
	if failure := g.admit(&p, hello.Protocol, client.nonce); failure != nil {
		return failure
	}

	client.connected, client.scoped, client.scopes = true, slices.Contains(p.Caps, "session-scoped-events"), []string{}
	if p.Device != nil {
		client.device = p.Device.ID
	}
	if g.opts.Refuse != NoScopes && (p.Device != nil || !client.hasOrigin) {
		client.scopes = append(client.scopes, p.Scopes...)
	}
	hello.Server.Version = "2026.3.13"
	if hello.Protocol == 4 {
		hello.Server.Version, hello.Server.BootID = "2026.9.6", g.bootID
		hello.Auth.Role, hello.Auth.Scopes = p.Role, client.scopes
	}
	hello.Snapshot.UptimeMs = time.Since(g.booted).Milliseconds()
	if len(g.opts.Agents) > 0 {
		hello.Snapshot.Defaults.Agent = g.opts.Agents[0].ID
	}
	tick := cmp.Or(g.opts.TickInterval, 30*time.Second)
	hello.Features.Methods = strings.Fields(gatewayMethods)
	hello.Policy.MaxPayload, hello.Policy.MaxBufferedBytes, hello.Policy.TickIntervalMs = maxFrame, gatewayBacklog, tick.Milliseconds()
	r.respond(hello, nil)

	g.clients[client] = struct{}{}
	g.joined.notify()
	g.spawn(func() {
		client.repeat(tick, func() any { return gatewayEvent{"event", "tick", stamped{TS: time.Now().UnixMilli()}} })
	})
	return nil
}

func (g *Gateway) admit(p *connectParams, protocol int, nonce string) *gatewayError {
	// The real gateway knows more kinds of client; these are the two that a program may use.
	kind := p.Client.ID + "/" + p.Client.Mode
	secret := cmp.Or(p.Auth.Token, p.Auth.Password)
	switch {
	case (kind != "gateway-client/backend" && kind != "cli/cli") || p.Client.Version == "" || p.Client.Platform == "":
		return invalid("invalid connect params: at /client: must have a known id and mode, a version and a platform")
	case g.opts.Refuse == Starting:
		return unavailable("gateway starting; retry shortly").retryAfter(500, "startup-sidecars")
	case protocol < p.MinProtocol || protocol > p.MaxProtocol:
		failure := invalid("protocol mismatch").because("PROTOCOL_MISMATCH")
		failure.Details.ExpectedProtocol = protocol
		return failure
	case p.Role != "operator":
		return invalid("invalid role")
	case g.opts.Refuse == LockedOut:
		return invalid("unauthorized: too many failed attempts").because("AUTH_RATE_LIMITED").retryAfter(300_000, "")
	case p.Device == nil && secret == "":
		return &gatewayError{Code: "NOT_PAIRED", Message: "device identity required", Details: errorDetails{Code: "DEVICE_IDENTITY_REQUIRED"}}
	case p.Device != nil && !p.signedFor(nonce):
		return invalid("device signature invalid").because("DEVICE_AUTH_SIGNATURE_INVALID")
	case secret != g.opts.Token:
		return invalid("unauthorized: gateway token mismatch").because("AUTH_TOKEN_MISMATCH")
	case g.opts.Refuse == PairingRequired:
		return &gatewayError{Code: "NOT_PAIRED", Message: "pairing required", Details: errorDetails{Code: "PAIRING_REQUIRED", RequestID: PairingRequestID}}
	}
	return nil
}

func (p *connectParams) signedFor(nonce string) bool {
	d := p.Device
	key, keyErr := base64.RawURLEncoding.DecodeString(d.PublicKey)
	signature, signatureErr := base64.RawURLEncoding.DecodeString(d.Signature)
	id := sha256.Sum256(key)
	if keyErr != nil || signatureErr != nil || len(key) != ed25519.PublicKeySize || d.ID != hex.EncodeToString(id[:]) ||
		d.Nonce != nonce || time.Since(time.UnixMilli(d.SignedAt)).Abs() > 2*time.Minute {
		return false
	}
	common := strings.Join([]string{
		d.ID, p.Client.ID, p.Client.Mode, p.Role, strings.Join(p.Scopes, ","), strconv.FormatInt(d.SignedAt, 10), p.Auth.Token, nonce,
	}, "|")
	return ed25519.Verify(key, []byte("v3|"+common+strings.ToLower("|"+p.Client.Platform+"|"+p.Client.DeviceFamily)), signature) ||
		ed25519.Verify(key, []byte("v2|"+common), signature)
}
