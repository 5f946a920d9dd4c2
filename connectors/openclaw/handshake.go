package openclaw

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/link"
	"github.com/sideclaw/sideclaw/connectors/wire"
	"github.com/sideclaw/sideclaw/internal/fault"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/text"
)

const (
	protocol = 4
	// scope is all that sideclaw asks for. operator.admin would make every sender the owner.
	scope = "operator.write"
	// The gateway takes only names from its own lists here.
	clientID, clientMode, role = "gateway-client", "backend", "operator"
)

type connectParams struct {
	MinProtocol int `json:"minProtocol"`
	MaxProtocol int `json:"maxProtocol"`
	Client      struct {
		ID       string `json:"id"`
		Mode     string `json:"mode"`
		Version  string `json:"version"`
		Platform string `json:"platform"`
	} `json:"client"`
	Role   string   `json:"role"`
	Scopes []string `json:"scopes"`
	// The secret goes in both places, since the gateway's mode picks one.
	Auth struct {
		Token    string `json:"token,omitempty"`
		Password string `json:"password,omitempty"`
	} `json:"auth"`
	Device struct {
		ID        string `json:"id"`
		PublicKey string `json:"publicKey"`
		Signature string `json:"signature"`
		SignedAt  int64  `json:"signedAt"`
		Nonce     string `json:"nonce"`
	} `json:"device"`
}

// handshakeFrame is a frame before hello-ok: the challenge, or the answer to "connect".
type handshakeFrame struct {
	ID      wire.Text `json:"id"`
	Event   string    `json:"event"`
	Payload struct {
		Nonce string `json:"nonce"`
		Time  int64  `json:"ts"`
	} `json:"payload"`
}

type hello struct {
	Protocol int `json:"protocol"`
	Server   struct {
		Version string `json:"version"`
	} `json:"server"`
	Auth struct {
		Scopes []string `json:"scopes"`
	} `json:"auth"`
	Snapshot struct {
		UptimeMs int64 `json:"uptimeMs"`
		Defaults struct {
			Agent string `json:"defaultAgentId"`
		} `json:"sessionDefaults"`
	} `json:"snapshot"`
	Policy struct {
		MaxPayload int64 `json:"maxPayload"`
	} `json:"policy"`
}

func (g *Gateway) handshake(conn *link.Conn) error {
	token, err := g.options.Settings.Token.Reveal()
	if err != nil {
		return err
	}
	for id := g.calls.NewID(); ; {
		in, data, err := link.Next[handshakeFrame](conn)
		switch {
		case err != nil:
			return errors.New(g.scrub(err.Error()))
		case in.Event == "connect.challenge":
			_ = conn.Send(request(id, "connect", g.credentials(token, in.Payload.Nonce, in.Payload.Time)))
		case string(in.ID) == id:
			var answer response[hello]
			_ = wire.Decode(data, &answer)
			return g.checkHello(answer)
		}
	}
}

func (g *Gateway) credentials(token, nonce string, at int64) connectParams {
	public := g.options.Device.Public().(ed25519.PublicKey)
	id := sha256.Sum256(public)
	p := connectParams{MinProtocol: protocol, MaxProtocol: protocol, Role: role, Scopes: []string{scope}}
	p.Client.ID, p.Client.Mode, p.Client.Version, p.Client.Platform = clientID, clientMode, cmp.Or(g.options.Version, "dev"), runtime.GOOS
	p.Auth.Token, p.Auth.Password = token, token
	p.Device.ID, p.Device.SignedAt, p.Device.Nonce = hex.EncodeToString(id[:]), at, nonce
	signed := strings.Join([]string{"v3", p.Device.ID, clientID, clientMode, role, scope, strconv.FormatInt(at, 10), token, nonce, runtime.GOOS, ""}, "|")
	p.Device.PublicKey = base64.RawURLEncoding.EncodeToString(public)
	p.Device.Signature = base64.RawURLEncoding.EncodeToString(ed25519.Sign(g.options.Device, []byte(signed)))
	return p
}

func (g *Gateway) checkHello(answer response[hello]) error {
	refused := &answer.Error
	refused.Message = g.scrub(refused.Message)
	problem := func(wait time.Duration, code, message, remedy string) error {
		wait = max(wait, min(time.Duration(refused.RetryAfterMs)*time.Millisecond, time.Hour))
		return &link.Refusal{Wait: wait, Problem: fault.Problem{Code: code, Message: message, Remedy: remedy}}
	}
	switch detail := refused.Details.Code; {
	case detail == "PROTOCOL_MISMATCH" || !answer.OK && strings.Contains(refused.Message, "protocol mismatch") || answer.OK && answer.Payload.Protocol != protocol:
		return problem(30*time.Second, "gateway_version", fmt.Sprintf("the gateway does not speak protocol %d; it is too old, or too new for this sideclaw", protocol),
			"Upgrade OpenClaw to 2026.9.6 or later with `openclaw update`. If it is newer already, upgrade sideclaw.")
	case detail == "PAIRING_REQUIRED":
		return problem(5*time.Second, "gateway_pairing", "the gateway waits for this device to be approved",
			"On the gateway's machine, run `openclaw devices approve "+cmp.Or(plainID(refused.Details.RequestID), "--latest")+"`.")
	case strings.HasPrefix(detail, "AUTH_"):
		// Ten bad secrets in a row lock a remote client out.
		return problem(30*time.Second, "gateway_bad_token", "the gateway refused the token: "+refused.Message,
			"Set OPENCLAW_GATEWAY_TOKEN to gateway.auth.token of openclaw.json. If that is unset, run `openclaw doctor --generate-gateway-token`.")
	case !answer.OK && refused.isTransient():
		return problem(0, "gateway_starting", "the gateway is starting", "Wait a few seconds. Tasks wait for it meanwhile.")
	case !answer.OK:
		return problem(5*time.Second, "gateway_refused", "the gateway refused the connection: "+refused.Error(), "See the gateway's log with `openclaw logs`.")
	case !slices.Contains(answer.Payload.Auth.Scopes, scope):
		return problem(30*time.Second, "gateway_scopes", "the gateway did not grant "+scope,
			"Connect over loopback with no proxy in between, or approve this device for that scope; `openclaw devices list` shows it.")
	}
	g.maxPayload.Store(answer.Payload.Policy.MaxPayload)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.serverVersion, g.defaultAgent = text.Line(answer.Payload.Server.Version), answer.Payload.Snapshot.Defaults.Agent
	g.gatewayStarted = time.Now().Add(-time.Duration(answer.Payload.Snapshot.UptimeMs) * time.Millisecond)
	return nil
}

// plainID returns id only if it is safe inside a command that a person will paste.
func plainID(id string) string {
	if strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" || len(id) > 128 {
		return ""
	}
	return id
}

// scrub makes the gateway's own words fit for a log or the status.
func (g *Gateway) scrub(words string) string {
	token, _ := g.options.Settings.Token.Reveal()
	return text.Line(secret.Scrub(words, token))
}
