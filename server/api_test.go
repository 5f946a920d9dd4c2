package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/config"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
	"github.com/sideclaw/sideclaw/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// expect makes a REST call, and checks its status and that its body holds each part.
func expect(r *rig.Rig, call, body string, wantStatus int, parts ...string) string {
	r.T.Helper()
	method, path, _ := strings.Cut(call, " ")
	got, answer := r.REST(method, path, body)
	// protojson varies its spacing on purpose.
	compact := strings.NewReplacer(`, "`, `,"`, `, {`, `,{`).Replace(answer)
	for _, part := range append(parts, "") {
		if got != wantStatus || !strings.Contains(compact, part) {
			r.T.Errorf("%s %.80s: got %d %.400s; want %d with %s", call, body, got, answer, wantStatus, part)
			break
		}
	}
	return answer
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var g, w any
	if json.Unmarshal([]byte(got), &g) != nil || json.Unmarshal([]byte(want), &w) != nil || !cmp.Equal(g, w) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func delegation(message, more string) string {
	return `{"agent_id":"weather-bot","skill_id":"forecast","message":"` + message + `"` + more + `}`
}

func delegating(decide func(sandbox.Delegation) sandbox.DelegationOutcome) stage.Options {
	return stage.Options{Hub: sandbox.HubOptions{Delegate: decide}}
}

func TestThePluginsJSON(t *testing.T) {
	t.Parallel()
	options := delegating(func(sandbox.Delegation) sandbox.DelegationOutcome { return sandbox.DelegationOutcome{Text: "Dry."} })
	options.Hub.Directory = []sandbox.DirectoryAgent{{Name: "weather-bot", Description: "Weather"}}
	r := rig.Running(t, options)
	for _, path := range []string{"/api/search-agents", "/api/search"} {
		sameJSON(t, expect(r, "POST "+path, "\uFEFF"+`{"query":"weather","limit":"500","unknown":[1]}`, 200),
			`{"total":1,"agents":[{"name":"weather-bot","description":"Weather","score":1,"best_skill_id":"","skills":[]}]}`)
	}
	sameJSON(t, expect(r, "POST /api/search", `{"query":"zzz"}`, 200), `{"total":0,"agents":[]}`)
	answer := expect(r, "POST /api/delegate-task", delegation("Rain?", ""), 200)
	hubsID := r.Hub.Delegations.All()[0].TaskID
	sameJSON(t, answer, `{"success":true,"task_id":"`+hubsID+`","status":"completed","response":"Dry.","agent":"weather-bot","skill":"forecast","id":"1","error":""}`)
	expect(r, "POST /api/delegate", delegation("And tomorrow?", `,"task_id":"`+hubsID+`"`), 200, hubsID)
	if !r.Hub.Delegations.All()[1].FollowUp {
		t.Error("the second delegation was no follow-up")
	}
	expect(r, "GET /api/status", "", 200, `"connected":true`, `"agent":"demo-agent"`, `"hub":{"status":"connected","registered":true`,
		`"gateway":{"status":"connected"`, `"port":`+r.URL[strings.LastIndex(r.URL, ":")+1:], `"problems":[]`, `"all_connected":true`)
	expect(r, "GET /openapi.json", "", 200, `"/api/delegate-task"`, `"best_skill_id"`)
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	post := func(more string) string { return `{"channel_id":"` + r.Channel.ID + `",` + more + `}` }
	for _, c := range [][3]string{
		{"POST /api/search", ``, "query: value is required"},
		{"POST /api/search", `{"query":" \n"}`, "query: must not be blank"},
		{"POST /api/search", `{"query":"a","limit":-1}`, "limit:"},
		{"POST /api/search", `{"query":"a","limit":"many"}`, "limit:"},
		{"POST /api/search", `{"query":"a"} trailing`, "JSON"},
		{"POST /api/search", `query=weather`, "JSON"},
		{"POST /api/search", `{"x":` + strings.Repeat("[", 5000), "JSON"},
		{"POST /api/delegate", `{"agent_id":7}`, "agent_id:"},
		{"POST /api/delegate", `{"agent_id":"a","message":"m"}`, "skill_id:"},
		{"POST /api/delegate", delegation(strings.Repeat("m", 2<<20), ""), "message: too large"},
		{"POST /api/relay/post", `{"channel_id":"../x","content":"a"}`, "channel_id:"},
		{"POST /api/relay/post", post(`"content":"a","is_synthesis":true`), "is_synthesis:"},
		{"POST /api/relay/post", post(`"content":"a","account":"nope"`), "account: must be one of default"},
		{"POST /api/relay/post", post(`"content":"NO_REPLY"`), "content:"},
		{"POST /api/relay/post", post(`"flow_id":"` + r.Channel.ID + `","content":"` + strings.Repeat("a", 10_001) + `"`), "content:"},
		{"PUT /api/relay/channels/" + r.Channel.ID + "/memory", `{"contnet":"typo"}`, "content: value is required"},
		{"GET /api/tasks?state=done", ``, "state[0]:"},
		{"GET /api/tasks?page_token=x", ``, "page_token:"},
	} {
		expect(r, c[0], c[1], 400, `"success":false`, `"reason":"INVALID_ARGUMENT"`, c[2])
	}
	expect(r, "POST /api/search", strings.Repeat(" ", 9<<20), 413, "TOO_LARGE")
	chunked, err := http.Post(r.URL+"/api/search", "", io.MultiReader(strings.NewReader(strings.Repeat(" ", 8<<20+1))))
	if err != nil || chunked.Body.Close() != nil || chunked.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a body of unstated length: %v, %v", chunked, err)
	}
	expect(r, "GET /api/search", "", 405, "METHOD_NOT_ALLOWED")
	expect(r, "POST /api/status", "", 405)
	expect(r, "GET /api/nothing", "", 404, "NOT_FOUND")
	expect(r, "GET /api/tasks/7/watch", "", 404, `"reason":"NOT_FOUND"`)

	_, err = pb.NewSearchServiceClient(r.Conn).Search(r.Ctx, &pb.SearchRequest{})
	if s := status.Convert(err); s.Code() != codes.InvalidArgument || !strings.Contains(s.Message(), "query") || s.Details()[0].(*errdetails.ErrorInfo).Reason != "INVALID_ARGUMENT" {
		t.Errorf("over gRPC: %v", err)
	}
	if r.Hub.Delegations.Len()+r.Channel.Messages.Len() > 0 {
		t.Error("a bad request went out")
	}
}

func TestHowADelegationCanEnd(t *testing.T) {
	t.Parallel()
	outcomes := map[string]sandbox.DelegationOutcome{
		"early": {Text: "ok", BeforeAck: true}, "unacknowledged": {Text: "ok", NoAck: true}, "asks": {Text: "Where?", Status: "input-required"},
		"fails": {Status: "failed", Text: "no"}, "errs": {Error: "out of credit"}, "refused": {Refusal: "unknown skill"}, "lost": {NoResult: true},
	}
	r := rig.Running(t, delegating(func(d sandbox.Delegation) sandbox.DelegationOutcome { return outcomes[d.Message] }))
	const call = "POST /api/delegate"
	expect(r, call, delegation("early", ""), 200, `"response":"ok"`)
	expect(r, call, delegation("unacknowledged", ""), 200, `"response":"ok"`)
	expect(r, call, delegation("asks", ""), 200, `"success":true`, `"status":"input-required"`)
	expect(r, call, delegation("fails", ""), 200, `"success":false`, `"status":"failed"`)
	expect(r, call, delegation("errs", ""), 200, `"success":false`, "out of credit")
	expect(r, call, delegation("refused", ""), 502, "HUB_REFUSED", "unknown skill")

	for i, disturb := range []func(){r.Hub.Cut, func() { r.Kill(); r.Start() }} {
		lost := fmt.Sprintf(`,"request_id":"lost-%d"`, i)
		expect(r, call, delegation("lost", lost+`,"return_immediately":true`), 200, `"status":"working"`)
		rig.Must(r.Hub.Delegations.Nth(r.Ctx, 7+i))(t)
		disturb()
		expect(r, call, delegation("lost", lost), 502, "OUTCOME_UNKNOWN", "not sent again")
		r.WaitConnected()
	}
	r.Hub.GoAway()
	r.WaitProblem("hub_unreachable")
	expect(r, call, delegation("early", ""), 503, "HUB_UNAVAILABLE")
	expect(r, "POST /api/search", `{"query":"a"}`, 503, "HUB_UNAVAILABLE")
	if sent := r.Hub.Delegations.Len(); sent != 8 {
		t.Errorf("%d delegations were sent, want 8", sent)
	}
}

func TestARequestIDSpendsOnceAndAResultOutlivesItsCaller(t *testing.T) {
	t.Parallel()
	hold := make(chan struct{})
	r := rig.New(t, delegating(func(sandbox.Delegation) sandbox.DelegationOutcome {
		return sandbox.DelegationOutcome{Text: "kept", Hold: hold}
	}))
	r.Env["SIDECLAW_DELEGATIONS_PER_DAY"] = "1"
	r.Start().WaitConnected()
	ctx, leave := context.WithCancel(r.Ctx)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			_, _ = pb.NewDelegateServiceClient(r.Conn).Delegate(ctx, &pb.DelegateRequest{AgentId: "weather-bot", SkillId: "forecast", Message: "m", RequestId: "r"})
		})
	}
	rig.Must(r.Hub.Delegations.Nth(r.Ctx, 1))(t)
	leave()
	callers.Wait()
	close(hold)
	expect(r, "GET /api/tasks/1/watch", "", 200, `"answer":"kept"`)
	post := `{"channel_id":"` + r.Channel.ID + `","content":"once","request_id":"r"}`
	r.Relay.Inject(sandbox.Fault{Method: "POST", After: true})
	first := expect(r, "POST /api/relay/post", post, 200, `"success":true`)

	r.Stop()
	r.Start().WaitConnected()
	expect(r, "POST /api/delegate", delegation("m", `,"request_id":"r"`), 200, `"response":"kept"`)
	expect(r, "POST /api/delegate", delegation("other", `,"request_id":"r"`), 409, "REQUEST_ID_REUSED")
	expect(r, "POST /api/delegate", delegation("m", ""), 429, "DAILY_LIMIT")
	r.WaitProblem("delegation_daily_limit")
	sameJSON(t, expect(r, "POST /api/relay/post", post, 200, r.Post(1).ID), first)
	if r.Hub.Delegations.Len() != 1 || r.Channel.Messages.Len() != 1 {
		t.Errorf("%d delegations and %d posts", r.Hub.Delegations.Len(), r.Channel.Messages.Len())
	}
}

func TestTasksAreListedWatchedAndCanceled(t *testing.T) {
	t.Parallel()
	var aborted sandbox.Log[bool]
	r := rig.Running(t, stage.Options{Gateway: sandbox.GatewayOptions{Script: func(ctx context.Context, run *sandbox.Run) (string, error) {
		if stage.Question(run.Message) != "hold" {
			return rig.Echo(ctx, run)
		}
		run.Stream("so far")
		<-ctx.Done()
		aborted.Add(true)
		return "", ctx.Err()
	}}})
	long := strings.Repeat("x", 1000)
	for range 3 {
		r.Ask(sandbox.Task{Text: long})
	}
	r.WaitIdle()
	expect(r, "GET /api/tasks?page_size=2&kind=hub_task&state=completed", "", 200, `[{"id":"3"`, `"truncated":true`, `"next_page_token":"2"`)
	expect(r, "GET /api/tasks?page_token=2", "", 200, `[{"id":"1"`, `"next_page_token":""`)
	expect(r, "GET /api/tasks?kind=mention", "", 200, `"tasks":[]`)
	expect(r, "GET /api/tasks/1", "", 200, `"answer":"re: `+long+`"`, `"delivery":"delivered"`)

	response, err := http.Get(r.URL + "/api/tasks/watch")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	await := func(part string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), part) {
				return
			}
		}
		t.Fatalf("the stream ended before %s", part)
	}
	await(`"id":""`)
	id := r.Send(sandbox.Task{Text: "hold"})
	await(`"delta":"so far"`)
	expect(r, "GET /api/tasks?state=working", "", 200, `[{"id":"4"`)
	expect(r, "GET /api/tasks/4", "", 200, `"answer":"so far"`)
	expect(r, "POST /api/tasks/4/cancel", "", 200, `"state":"canceled"`)
	await(`"state":"canceled"`)
	rig.Must(aborted.Nth(r.Ctx, 1))(t)
	if end := r.Completion(id, 1); end.State != "canceled" {
		t.Errorf("the hub got %+v", end)
	}
	expect(r, "POST /api/tasks/1/cancel", "", 200, `"state":"completed"`)
	expect(r, "GET /metrics", "", 200, `sideclaw_link_up{link="hub"} 1`, `sideclaw_tasks_total{kind="hub_task",outcome="completed",reason=""} 3`,
		`sideclaw_first_text_seconds_count`, `sideclaw_answers_undelivered`, `sideclaw_api_calls_total{code="OK",method="/sideclaw.v1.TaskService/CancelTask"} 2`)
	if log := r.Log(); strings.Contains(log, "xxxx") || !strings.Contains(log, `"task_id":"4"`) {
		t.Errorf("the log should have task ids and no text:\n%s", log)
	}
}

func TestChannels(t *testing.T) {
	t.Parallel()
	r := rig.Running(t, stage.Options{})
	base := " /api/relay/channels/" + r.Channel.ID
	expect(r, "GET"+base+"/memory", "", 200, `"content":""`)
	expect(r, "PUT"+base+"/memory", `{"content":"kept"}`, 200)
	expect(r, "GET"+base+"/memory", "", 200, `"content":"kept"`)
	for _, fault := range []sandbox.Fault{{Status: 500}, {Status: 200, Body: "<html>"}, {Status: 200, Body: "{}"}} {
		r.Relay.Inject(fault)
		expect(r, "GET"+base+"/memory", "", 503, "RELAY_UNAVAILABLE")
	}
	for _, fault := range []sandbox.Fault{{Status: 200, Body: `{"ok":false,"error":"bad ` + r.Agent.Token + `"}`}, {Status: 404, Body: "404 page not found"}} {
		r.Relay.Inject(fault)
		if answer := expect(r, "GET"+base+"/memory", "", 502, "RELAY_REFUSED"); strings.Contains(answer, r.Agent.Token) {
			t.Error("the token is in the error")
		}
	}
	r.Channel.AddPin(sandbox.Pin{DisplayName: "plan", CachedContent: new("text")})
	expect(r, "GET"+base+"/pins", "", 200, `"display_name":"plan"`, `"content":"text"`)
	expect(r, "POST"+base+"/topics", `{"name":"ideas"}`, 200, `"name":"ideas"`)
	said, topic := r.Channel.Say("pat", "an idea"), r.Channel.Topics()[0].ID
	r.Channel.Say("pat", "something else")
	expect(r, "POST"+base+"/messages/move", `{"message_ids":["`+said.ID+`"],"topic_id":"`+topic+`"}`, 200, `"updated":1`)
	expect(r, "GET"+base+"/topics", "", 200, `"message_count":1`)
	if answer := expect(r, "GET"+base+"/messages?topic_id="+topic, "", 200, `"sender":"pat"`, "an idea"); strings.Contains(answer, "else") {
		t.Errorf("the listing is not filtered: %s", answer)
	}
	expect(r, "POST"+base+"/attention", `{"level":"critical","reason":"look"}`, 200)
	if raised := r.Channel.Attention.All(); len(raised) != 1 || raised[0].Level != "critical" {
		t.Errorf("attention: %+v", raised)
	}
	expect(r, "POST /api/relay/post", `{"channel_id":"`+r.Relay.AddChannel("closed").ID+`","content":"hi"}`, 502, "RELAY_REFUSED", "403")
	expect(r, "GET /api/tasks?state=completed", "", 200, `"tasks":[]`)
}

func TestOnlyTheDefaultPortMovesUp(t *testing.T) {
	t.Parallel()
	taken := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer taken.Close()
	api := config.API{Host: "127.0.0.1", Port: taken.Addr().(*net.TCPAddr).Port}
	moved := rig.Must(server.Listen(api))(t)
	defer moved.Close()
	if port := moved.Addr().(*net.TCPAddr).Port; port <= api.Port {
		t.Errorf("moved from %d to %d", api.Port, port)
	}
	api.PortIsExplicit = true
	if _, err := server.Listen(api); err == nil || !strings.Contains(err.Error(), "is taken") {
		t.Errorf("an explicit port: %v", err)
	}
}
