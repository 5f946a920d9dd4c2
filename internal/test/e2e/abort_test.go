//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/test/netproxy"
	"github.com/sideclaw/sideclaw/internal/test/realclaw"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// gatewayProxy stands between sideclaw and the real gateway. It records the requests, and can refuse connections.
type gatewayProxy struct {
	requests sandbox.Log[string]
	away     atomic.Bool
	sockets  *netproxy.Proxy
}

func proxyGateway(r *rig.Rig) *gatewayProxy {
	p := new(gatewayProxy)
	server := httptest.NewServer(p)
	r.T.Cleanup(server.Close)
	p.sockets = rig.Must(netproxy.StartProxy(server.Listener.Addr().String()))(r.T)
	r.T.Cleanup(p.sockets.Close)
	r.Env["OPENCLAW_GATEWAY_URL"] = "ws://" + p.sockets.Addr()
	return p
}

func (p *gatewayProxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if p.away.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	gateway, response, err := websocket.DefaultDialer.DialContext(request.Context(), claw.URL(), nil)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	defer gateway.Close()
	sideclaw, err := new(websocket.Upgrader).Upgrade(w, request, nil)
	if err != nil {
		return
	}
	go copyFrames(sideclaw, gateway, func(string) {})
	copyFrames(gateway, sideclaw, p.requests.Add)
}

func copyFrames(to, from *websocket.Conn, record func(string)) {
	defer to.Close()
	for {
		kind, frame, err := from.ReadMessage()
		if err != nil {
			return
		}
		record(string(frame))
		if to.WriteMessage(kind, frame) != nil {
			return
		}
	}
}

// goAway returns once sideclaw has lost the gateway.
func (p *gatewayProxy) goAway(r *rig.Rig) {
	p.away.Store(true)
	p.sockets.Cut()
	r.WaitProblem("gateway_unreachable")
}

func (p *gatewayProxy) requestsWith(part string) (count int) {
	for _, request := range p.requests.All() {
		if strings.Contains(request, part) {
			count++
		}
	}
	return count
}

func TestAbortsLeaveOutTasksThatNeverReachedTheGateway(t *testing.T) {
	const strangers = 400
	r := prepare(t, func(_ context.Context, _ *realclaw.Request, reply *realclaw.Reply) { reply.Say("hello") })
	proxy := proxyGateway(r)
	proxy.goAway(launch(r))
	var ids []string
	for i := range strangers {
		ids = append(ids, r.Send(sandbox.Task{UserID: fmt.Sprint("user-", i), Text: "hi"}))
	}
	r.WaitTask("the last", func(task *pb.Task) bool { return task.RemoteId == ids[strangers-1] })

	// The next process knows only from the journal that none of them was sent.
	r.Kill()
	r.StartBinary()
	r.Until("sideclaw has registered", func() bool { return r.Status().GetHub().GetRegistered() })
	for _, id := range ids {
		rig.Must(r.Hub.Cancel("", id))(t)
	}
	for _, id := range ids {
		expect(t, "a stranger's task", r.Completion(id, 1).State, "canceled")
	}

	proxy.away.Store(false)
	expect(t, "the owner's answer", r.WaitConnected().Ask(sandbox.Task{Owner: true, Text: "hi"}).Text, "hello")
	tasks := rig.Must(r.Tasks().ListTasks(r.Ctx, &pb.ListTasksRequest{PageSize: strangers + 1}))(t).Tasks
	if len(tasks) != strangers+1 {
		t.Fatalf("the journal has %d tasks", len(tasks))
	}
	for _, task := range tasks {
		requests := proxy.requestsWith(task.Conversation)
		if (requests > 0) != (task.Trust == "owner") {
			t.Fatalf("the gateway got %d requests for %v", requests, task)
		}
	}
	if aborts := proxy.requestsWith(`"chat.abort"`); aborts > 0 {
		t.Errorf("the gateway got %d aborts", aborts)
	}
}

func TestAbortsOutliveARestartWhileTheGatewayIsUnreachable(t *testing.T) {
	m := new(heldModel)
	r := prepare(t, m.script)
	proxy := proxyGateway(r)
	id := launch(r).Send(sandbox.Task{Text: "go"})
	rig.Must(m.begun.Nth(r.Ctx, 1))(t)
	proxy.goAway(r)
	canceled := rig.Must(r.Tasks().CancelTask(r.Ctx, &pb.CancelTaskRequest{Id: "1"}))(t)
	expect(t, "the task", canceled.Task.State, "canceled")
	// Once it is over, nothing but the record of the pending abort is left to tell the next process.
	expect(t, "the end", r.Completion(id, 1).State, "canceled")
	r.WaitIdle()
	r.Kill()
	if m.aborted.Len() > 0 {
		t.Fatal("the run ended before the gateway could be reached")
	}

	proxy.away.Store(false)
	rig.Must(m.aborted.Nth(launch(r).Ctx, 1))(t)
	if m.begun.Len() != 1 || proxy.requestsWith(`"chat.abort"`) == 0 {
		t.Errorf("the model began %d times, and the gateway got %d aborts", m.begun.Len(), proxy.requestsWith(`"chat.abort"`))
	}
}
