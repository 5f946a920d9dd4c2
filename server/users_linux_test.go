package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/statedir"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server/access"
)

const (
	root, openclawUser, otherUser = 0, 1000, 4711

	usersVariable = "SIDECLAW_API_LOCAL_USERS"
	reflection    = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
)

// osUser calls from loopback, with sockets that belong to one user.
type osUser struct{ outsider }

func newOSUser(r *rig.Rig, uid int) osUser {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return rig.DialAs(ctx, uid, net.Dialer{}, address)
	}
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
		DisableKeepAlives: true,
	}
	security := insecure.NewCredentials()
	if certFile := r.Env["SIDECLAW_TLS_CERT_FILE"]; certFile != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(rig.Must(os.ReadFile(certFile))(r.T))
		security = credentials.NewTLS(transport.TLSClientConfig)
	}
	target := "passthrough:///" + rig.Must(url.Parse(r.URL))(r.T).Host
	conn := rig.Must(grpc.NewClient(target, grpc.WithTransportCredentials(security), grpc.WithContextDialer(dial)))(r.T)
	r.T.Cleanup(func() { _ = conn.Close() })
	return osUser{outsider{r, &http.Client{Transport: transport}, conn}}
}

// expect makes a request with a loopback Host, and checks its status and that the body holds each part.
func (u osUser) expect(route, body, token string, want int, parts ...string) {
	u.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := rig.Must(http.NewRequestWithContext(u.Ctx, method, u.URL+path, strings.NewReader(body)))(u.T)
	request.Header = u.headers(token)
	response, err := u.http.Do(request)
	if err != nil {
		u.T.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		u.T.Errorf("%s: got %d, want %d", route, response.StatusCode, want)
		return
	}
	wantParts(u.T, string(rig.Must(io.ReadAll(response.Body))(u.T)), parts...)
}

func wantParts(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in: %s", part, got)
		}
	}
}

func searchTool(turnKey string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call",
		"params":{"name":"search_agents","arguments":{"query":"weather","turn_key":%q}}}`, turnKey)
}

func (u osUser) expectAdmitted(token string) {
	u.T.Helper()
	u.expect("GET /api/status", "", token, 200)
	u.expect("POST /mcp", searchTool(""), token, 200, "weather-bot")
	if got := u.grpc(pb.StatusService_GetStatus_FullMethodName, token); got != codes.OK {
		u.T.Errorf("gRPC: %s", got)
	}
}

func (u osUser) expectRefused(parts ...string) {
	u.T.Helper()
	u.expect("GET /api/status", "", "", 401, parts...)
	u.expect("POST /mcp", searchTool(""), "", 401, parts...)
	if got := u.grpc(pb.StatusService_GetStatus_FullMethodName, ""); got != codes.Unauthenticated {
		u.T.Errorf("gRPC: %s", got)
	}
}

func wantNoProblem(r *rig.Rig) {
	r.T.Helper()
	if status := r.Status(); status == nil || len(status.Problems) > 0 {
		r.T.Errorf("status: %v", status)
	}
}

// besideOpenClaw is a rig whose gateway listens as openclawUser.
func besideOpenClaw(t *testing.T) (r *rig.Rig) {
	rig.NeedRoot(t)
	rig.AsUser(openclawUser, func() { r = rig.New(t, stage.Options{}) })
	return r
}

func TestAnotherUserGetsNothingButProbesAndTheEmptyPage(t *testing.T) {
	rig.NeedRoot(t)
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	other := newOSUser(r, otherUser)
	methods := everyMethod(r.Channel.ID)
	methods[reflection] = []string{"GET /metrics", "GET /openapi.json", "POST /mcp"}
	for method, routes := range methods {
		if got := other.grpc(method, ""); got != codes.Unauthenticated {
			t.Errorf("%s: %s", method, got)
		}
		for _, route := range routes {
			other.expect(route, "", "", 401, "OS user 4711", usersVariable+"=0,4711", "sideclaw token")
			other.expect(route, "", "made-up", 401)
		}
	}
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /", "GET /console/main.js"} {
		other.expect(route, "", "", 200)
	}
	if got := other.grpc(grpc_health_v1.Health_Check_FullMethodName, ""); got != codes.OK {
		t.Errorf("gRPC health: %s", got)
	}
	other.expect("POST /mcp/guest", searchTool("guessed"), "", 200, "FORBIDDEN")
	newOSUser(r, root).expectAdmitted("")
	// This user is not OpenClaw, so the owner is not asked to admit it.
	wantNoProblem(r)
}

func TestTheSettingReplacesTheDefaultOnEachTransport(t *testing.T) {
	rig.NeedRoot(t)
	t.Parallel()
	for name, prepare := range map[string]func(*rig.Rig){
		"plain": func(*rig.Rig) {},
		"TLS":   giveCertificate,
		"IPv6": func(r *rig.Rig) {
			listener, err := net.Listen("tcp", "[::1]:0")
			if err != nil {
				r.T.Skip("this machine has no IPv6")
			}
			_ = listener.Close()
			r.Env["SIDECLAW_API_HOST"] = "::1"
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, stage.Options{})
			r.Env[usersVariable] = "4711"
			prepare(r)
			r.Start()
			// The command line signs with the state folder's key, so it works for a user who is not listed.
			r.Until("`sideclaw status` sees all links up", func() bool { return r.Command("status").Run() == nil })
			newOSUser(r, otherUser).expectAdmitted("")
			newOSUser(r, root).expectRefused("OS user 0")
		})
	}
}

func giveCertificate(r *rig.Rig) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificate := donor.TLS.Certificates[0]
	key := rig.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))(r.T)
	for variable, block := range map[string]*pem.Block{
		"SIDECLAW_TLS_CERT_FILE": {Type: "CERTIFICATE", Bytes: certificate.Certificate[0]},
		"SIDECLAW_TLS_KEY_FILE":  {Type: "PRIVATE KEY", Bytes: key},
	} {
		r.Env[variable] = filepath.Join(r.T.TempDir(), "pem")
		rig.Must(0, os.WriteFile(r.Env[variable], pem.EncodeToMemory(block), 0o600))(r.T)
	}
}

func TestAClientThatWritesAndClosesIsNotTakenForRoot(t *testing.T) {
	t.Parallel()
	r := besideOpenClaw(t)
	// With the process stopped, each client's socket is closed before sideclaw looks for it.
	process := r.StartBinary()
	r.WaitConnected()
	before := openSockets(t, process)
	rig.Must(0, process.Signal(syscall.SIGSTOP))(t)
	const body = `{"agent_id":"weather-bot","skill_id":"forecast","message":"Rain?","return_immediately":true}`
	for i := range 10 {
		conn := rig.Must(rig.DialAs(r.Ctx, otherUser, net.Dialer{}, strings.TrimPrefix(r.URL, "http://")))(t)
		// With 0, Close sends a reset. Otherwise it waits until the FIN is acknowledged, and from
		// then on the kernel reports the socket as root's.
		rig.Must(0, conn.(*net.TCPConn).SetLinger(i%2*60))(t)
		const request = "POST /api/delegate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s"
		rig.Must(fmt.Fprintf(conn, request, len(body), body))(t)
		rig.Must(0, conn.Close())(t)
	}
	rig.Must(0, process.Signal(syscall.SIGCONT))(t)
	// Connections are accepted in order, so after this one all of those have been.
	newOSUser(r, root).expect("GET /healthz", "", "", 200)
	r.Until("sideclaw has closed them all", func() bool { return openSockets(t, process) <= before })
	if _, metrics := r.REST("GET", "/metrics", ""); strings.Contains(metrics, "DelegateService") {
		t.Errorf("a request reached the service:\n%s", metrics)
	}
}

func openSockets(t *testing.T, process *os.Process) (count int) {
	for _, path := range rig.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", process.Pid)))(t) {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}

func TestOpenClawAsAnotherUserKeepsItsGuestAndStatusHasTheRemedy(t *testing.T) {
	t.Parallel()
	r := besideOpenClaw(t).Start().WaitConnected()
	openclaw := newOSUser(r, openclawUser)
	r.Gateway.Configure(func(o *sandbox.GatewayOptions) {
		o.Script = func(_ context.Context, run *sandbox.Run) (string, error) {
			openclaw.expect("POST /mcp/guest", searchTool(stage.TurnKey(run.Message)), "", 200, "weather-bot")
			return "searched", nil
		}
	})
	if end := r.Ask(sandbox.Task{Text: "Search"}); end.Text != "searched" {
		t.Errorf("the guest's turn: %+v", end)
	}
	wantNoProblem(r)

	openclaw.expectRefused()
	problem := r.WaitProblem("mcp_user_refused")
	wantParts(t, problem.Message, "OpenClaw runs as the OS user 1000")
	_, rest, _ := strings.Cut(problem.Remedy, usersVariable+"=")
	r.Stop()
	r.Env[usersVariable], _, _ = strings.Cut(rest, " ")
	r.Start().WaitConnected()
	newOSUser(r, openclawUser).expectAdmitted("")
	newOSUser(r, otherUser).expectRefused()
	wantNoProblem(r)
}

func TestWithAGatewayOfAnUnknownUserTheRemedyIsConditional(t *testing.T) {
	t.Parallel()
	r := besideOpenClaw(t)
	r.Env["OPENCLAW_GATEWAY_URL"] = strings.Replace(r.Gateway.URL(), "127.0.0.1", "localhost", 1)
	newOSUser(r.Start(), otherUser).expectRefused()
	wantParts(t, r.WaitProblem("mcp_user_refused").Remedy, "Only if OpenClaw runs as that user", "=0,4711")
}

func TestInAPodWithNoSettingTheGatewaysUserIsAdmitted(t *testing.T) {
	t.Parallel()
	r := besideOpenClaw(t)
	r.Env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
	r.Start().WaitConnected()
	newOSUser(r, openclawUser).expectAdmitted("")
	newOSUser(r, root).expectAdmitted("")
	newOSUser(r, otherUser).expectRefused(usersVariable + "=0,1000,4711")
	wantNoProblem(r)
}

func TestATokenAdmitsAnotherUserWithinItsScopes(t *testing.T) {
	rig.NeedRoot(t)
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	token := strings.TrimSpace(string(rig.Must(r.Command("token", "--scope", "read,search").Output())(t)))
	other := newOSUser(r, otherUser)
	other.expectAdmitted(token)
	other.expect("POST /api/delegate", "{}", token, 403, "lacks the scope")
	rig.Must(0, os.Remove(filepath.Join(r.StateDir(), access.LocalKeyFile)))(t)
	other.expect("GET /api/status", "", token, 401, "not one that this sideclaw signed")
}

func TestUsersOutsideTheUserNamespaceAreNotNobody(t *testing.T) {
	rig.NeedRoot(t)
	t.Parallel()
	r := rig.New(t, stage.Options{})
	r.Env[usersVariable] = "root,65534"
	serve := r.Command("serve")
	onlyRoot := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}}
	serve.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: onlyRoot, GidMappings: onlyRoot}
	if err := serve.Start(); err != nil {
		t.Skipf("this machine allows no user namespace: %v", err)
	}
	t.Cleanup(func() {
		_ = serve.Process.Kill()
		_ = serve.Wait()
	})
	r.Until("sideclaw has recorded its address", func() bool {
		r.URL, _ = statedir.URL(r.StateDir())
		return r.URL != ""
	})
	newOSUser(r, otherUser).expectRefused("user namespace")
	newOSUser(r, root).expect("GET /api/status", "", "", 200, "mcp_token_refused", "api.localUsers to none")
}

func TestWithoutSockDiagTheTokenInTheStateFolderWorks(t *testing.T) {
	t.Parallel()
	r := rig.New(t, stage.Options{})
	rig.Binary(t)
	denyNetlink(t)
	r.StartBinary()
	r.Until("`sideclaw status` sees all links up", func() bool { return r.Command("status").Run() == nil })
	owner := newOSUser(r, os.Geteuid())
	owner.expectRefused("does not tell which user owns a socket", "sideclaw token")
	owner.expectAdmitted(statedir.Token(r.StateDir()))
}

// denyNetlink makes netlink sockets fail, as sock_diag does under gVisor, for the processes that this test starts.
func denyNetlink(t *testing.T) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("the filter is written for amd64 and arm64")
	}
	// The thread keeps the filter, so it stays locked and ends with the test.
	runtime.LockOSThread()
	const (
		load, jumpIfEqual         = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		callNumber, firstArgument = 0, 16 // offsets in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: jumpIfEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: jumpIfEqual, K: unix.AF_NETLINK, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program)))
	if err != nil || errno != 0 {
		t.Skipf("this machine allows no seccomp filter: %v", errors.Join(err, errno))
	}
}
