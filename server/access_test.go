package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/cli/client"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/secret"
	"github.com/sideclaw/sideclaw/internal/test/ports"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access"
)

const apiSecret = "a-test-secret-of-at-least-32-bytes"

func withSecret(t *testing.T) *rig.Rig {
	r := rig.New(t, stage.Options{})
	r.Env["SIDECLAW_API_SECRET"] = apiSecret
	return r
}

func token(t *testing.T, scopes ...access.Scope) string {
	return rig.Must(access.Issue(secret.Literal(apiSecret), "test", scopes, time.Hour))(t)
}

// outsider calls from an address that is not local. Only Linux has one at hand; elsewhere a forwarding header stands in.
type outsider struct {
	*rig.Rig
	http *http.Client
	conn *grpc.ClientConn
}

func newOutsider(r *rig.Rig) outsider {
	dialer := &net.Dialer{}
	if runtime.GOOS == "linux" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 6)}
	}
	conn := rig.Must(grpc.NewClient(strings.TrimPrefix(r.URL, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		})))(r.T)
	r.T.Cleanup(func() { _ = conn.Close() })
	return outsider{r, &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}, conn}
}

func (o outsider) headers(token string) http.Header {
	headers := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if token != "" {
		headers.Set("Authorization", "Bearer "+token)
	}
	if runtime.GOOS != "linux" {
		headers.Set("X-Forwarded-For", "192.0.2.1")
	}
	return headers
}

// rest returns a status, and the body unless it is a stream.
func (o outsider) rest(route, body, token string) (int, string) {
	method, path, _ := strings.Cut(route, " ")
	request := rig.Must(http.NewRequestWithContext(o.Ctx, method, o.URL+path, strings.NewReader(body)))(o.T)
	request.Header, request.Host = o.headers(token), "agent.cluster.example"
	response, err := o.http.Do(request)
	if err != nil {
		o.T.Fatal(err)
	}
	defer response.Body.Close()
	if strings.HasSuffix(path, "/watch") {
		return response.StatusCode, ""
	}
	return response.StatusCode, string(rig.Must(io.ReadAll(response.Body))(o.T))
}

func (o outsider) grpc(method, token string) codes.Code {
	md := metadata.MD{}
	for _, name := range []string{"Authorization", "X-Forwarded-For"} {
		md.Set(name, o.headers(token)[name]...)
	}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(o.Ctx, md))
	defer cancel()
	stream := rig.Must(o.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method))(o.T)
	_ = stream.SendMsg(&emptypb.Empty{})
	return status.Code(stream.RecvMsg(&emptypb.Empty{}))
}

// everyMethod maps each RPC of the API to its REST routes, from the descriptors, so that a new one cannot be missed.
func everyMethod(channelID string) map[string][]string {
	methods := map[string][]string{}
	protoregistry.GlobalFiles.RangeFilesByPackage("sideclaw.v1", func(file protoreflect.FileDescriptor) bool {
		for s := range file.Services().Len() {
			service := file.Services().Get(s)
			for m := range service.Methods().Len() {
				name := "/" + string(service.FullName()) + "/" + string(service.Methods().Get(m).Name())
				rule := proto.GetExtension(service.Methods().Get(m).Options(), annotations.E_Http).(*annotations.HttpRule)
				for _, binding := range append([]*annotations.HttpRule{rule}, rule.AdditionalBindings...) {
					for verb, path := range map[string]string{"GET": binding.GetGet(), "POST": binding.GetPost(), "PUT": binding.GetPut()} {
						if path != "" {
							methods[name] = append(methods[name], verb+" "+regexp.MustCompile(`\{.*?\}`).ReplaceAllString(path, channelID))
						}
					}
				}
			}
		}
		return true
	})
	return methods
}

func TestFromOutsideEveryCallNeedsAGoodTokenWithItsScope(t *testing.T) {
	t.Parallel()
	o := newOutsider(withSecret(t).Start().WaitConnected())
	forge := func(method jwt.SigningMethod, key any, expires *jwt.NumericDate) string {
		return rig.Must(jwt.NewWithClaims(method, struct {
			jwt.RegisteredClaims
			Scope string `json:"scope"`
		}{jwt.RegisteredClaims{Audience: []string{"sideclaw"}, ExpiresAt: expires}, "read search delegate post cancel"}).SignedString(key))(t)
	}
	soon := jwt.NewNumericDate(time.Now().Add(time.Hour))
	bad := map[string]string{
		"missing": "", "expired": forge(jwt.SigningMethodHS256, []byte(apiSecret), jwt.NewNumericDate(time.Now().Add(-time.Minute))),
		"wrongly signed": forge(jwt.SigningMethodHS256, []byte("another"), soon), "everlasting": forge(jwt.SigningMethodHS256, []byte(apiSecret), nil),
		"unsigned": forge(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, soon), "other algorithm": forge(jwt.SigningMethodHS512, []byte(apiSecret), soon),
	}
	methods := everyMethod(o.Channel.ID)
	if len(methods) < 16 {
		t.Fatalf("found only %d methods", len(methods))
	}
	for method, routes := range methods {
		var opening []access.Scope
		for _, scope := range access.Scopes {
			refused := o.grpc(method, token(t, scope)) == codes.PermissionDenied
			for _, route := range routes {
				if got, _ := o.rest(route, "", token(t, scope)); (got == 403) != refused {
					t.Errorf("%s with %s: REST gives %d, but gRPC refused: %v", route, scope, got, refused)
				}
			}
			if !refused {
				opening = append(opening, scope)
			}
		}
		if reads := strings.HasPrefix(routes[0], "GET"); len(opening) != 1 || reads != (opening[0] == access.Read) {
			t.Errorf("%s is opened by %v", method, opening)
		}
	}
	methods["/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"] = []string{"GET /", "GET /console/app.js", "GET /metrics", "GET /openapi.json", "POST /mcp", "POST /mcp/guest"}
	for name, token := range bad {
		for method, routes := range methods {
			if got := o.grpc(method, token); got != codes.Unauthenticated {
				t.Errorf("%s with a token that is %s: %s", method, name, got)
			}
			for _, route := range routes {
				if got, _ := o.rest(route, "", token); got != 401 {
					t.Errorf("%s with a token that is %s: %d", route, name, got)
				}
			}
		}
	}
	for scope, want := range map[access.Scope]string{access.Read: "FORBIDDEN", access.Search: "weather-bot"} {
		if _, got := o.rest("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search_agents","arguments":{"query":"weather"}}}`, token(t, scope)); !strings.Contains(got, want) {
			t.Errorf("MCP with %s: %s", scope, got)
		}
	}
	metrics, _ := o.rest("GET /metrics", "", token(t, access.Search))
	live, _ := o.rest("GET /healthz", "", "")
	ready, _ := o.rest("GET /readyz", "", "")
	if health := o.grpc(grpc_health_v1.Health_Check_FullMethodName, ""); metrics != 403 || live != 200 || ready != 200 || health != codes.OK {
		t.Errorf("metrics %d, probes %d, %d and %s", metrics, live, ready, health)
	}
}

func TestAWebPageOrAProxyIsNotLocal(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	for _, c := range []struct {
		want    int
		headers []string
	}{
		{403, []string{"Origin", "https://evil.example"}}, {403, []string{"Origin", "null"}}, {403, []string{"Origin", "http://127.0.0.1:1"}},
		{403, []string{"Host", "evil.example"}}, {403, []string{"Host", "localhost.evil.example", "Origin", "http://localhost.evil.example"}},
		{403, []string{"Sec-Fetch-Site", "cross-site"}}, {401, []string{"X-Forwarded-For", "127.0.0.1"}}, {401, []string{"Forwarded", "for=x"}},
		{200, []string{"Origin", r.URL}}, {200, []string{"Host", "localhost:1"}}, {200, []string{"Host", "[::1]"}}, {200, []string{"Authorization", "Bearer unused"}},
	} {
		for _, path := range []string{"/api/status", "/metrics", "/mcp"} {
			if got, _ := r.REST("GET", path, "", c.headers...); got != c.want && (path != "/mcp" || c.want != 200) {
				t.Errorf("%s with %v: got %d, want %d", path, c.headers, got, c.want)
			}
		}
	}
	_, err := pb.NewStatusServiceClient(r.Conn).GetStatus(r.Ctx, &pb.GetStatusRequest{}, grpc.CallAuthority("evil.example"))
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("gRPC with a foreign authority: %v", err)
	}
}

func TestTLSTokensForAllAndTelemetryApart(t *testing.T) {
	t.Parallel()
	r := withSecret(t)
	donor := httptest.NewTLSServer(nil) // only for its certificate
	donor.Close()
	certificate := donor.TLS.Certificates[0]
	for variable, block := range map[string]*pem.Block{
		"SIDECLAW_TLS_CERT_FILE": {Type: "CERTIFICATE", Bytes: certificate.Certificate[0]},
		"SIDECLAW_TLS_KEY_FILE":  {Type: "PRIVATE KEY", Bytes: rig.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))(t)},
	} {
		r.Env[variable] = filepath.Join(t.TempDir(), "pem")
		if err := os.WriteFile(r.Env[variable], pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	telemetry := "127.0.0.1:" + ports.Hold(t)
	r.Env["SIDECLAW_TELEMETRY_ADDRESS"], r.Env["SIDECLAW_API_REQUIRE_TOKEN"] = telemetry, "true"
	r.Gateway.GoAway()
	r.Hub.GoAway()
	r.Start()

	conn := rig.Must(client.Local(r.Settings()))(t)
	defer conn.Close()
	rig.Must(pb.NewStatusServiceClient(conn).GetStatus(r.Ctx, &pb.GetStatusRequest{}))(t)
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	// Like curl and browsers, this client offers HTTP/2.
	browser := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}}
	var got []int
	for _, url := range []string{r.URL + "/api/status", r.URL + "/healthz", "/readyz", "/metrics", "/api/status"} {
		if strings.HasPrefix(url, "/") {
			url = "http://" + telemetry + url
		}
		response, err := browser.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, response.StatusCode)
		_ = response.Body.Close()
	}
	if !slices.Equal(got, []int{401, 200, 200, 200, 404}) {
		t.Errorf("got %v", got)
	}
}
