//go:build e2e && linux

package soak

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/sandbox"
	"github.com/sideclaw/sideclaw/internal/sandbox/stage"
	"github.com/sideclaw/sideclaw/internal/test/rig"
)

// cancellation is one call of CancelTask.
type cancellation struct {
	name string
	// acknowledged is the task as the response showed it, or nil if none came.
	acknowledged *pb.Task
	at           time.Time
}

// hubCancellation is one task.cancel.
type hubCancellation struct {
	taskID string
	// acknowledged is zero if no response came.
	sent, acknowledged time.Time
}

func (s *soak) newestTasks(ctx context.Context, conn *grpc.ClientConn) []*pb.Task {
	page, _ := pb.NewTaskServiceClient(conn).ListTasks(ctx, &pb.ListTasksRequest{PageSize: 60})
	return page.GetTasks()
}

// cancelPending cancels or withdraws a few of the newest tasks that are not over, picked by their text.
// It spares flows, which a withdrawn answer would stall.
func (s *soak) cancelPending(ctx context.Context, limit int) {
	conn := s.api.Load()
	pending := slices.DeleteFunc(s.newestTasks(ctx, conn), func(t *pb.Task) bool {
		return t.Delivery != "pending" || t.Kind == "flow_turn" || t.Kind == "synthesis"
	})
	slices.SortFunc(pending, func(a, b *pb.Task) int { return cmp.Compare(dice(a.Text), dice(b.Text)) })
	for _, t := range pending[:min(limit, len(pending))] {
		s.cancel(ctx, conn, t)
	}
}

func (s *soak) cancel(ctx context.Context, conn *grpc.ClientConn, t *pb.Task) {
	response, _ := pb.NewTaskServiceClient(conn).CancelTask(ctx, &pb.CancelTaskRequest{Id: t.Id})
	s.cancellations.Add(cancellation{name: nameIn(t.Text), acknowledged: response.GetTask(), at: time.Now()})
}

// cancelOnHub cancels a task as its sender would, and notes sideclaw's response when that comes.
func (s *soak) cancelOnHub(taskID string) {
	sent := time.Now()
	id, err := s.Hub.Cancel(stage.AgentName, taskID)
	if err != nil {
		return
	}
	s.hubCancellations.Add(hubCancellation{taskID: taskID, sent: sent})
	go func() {
		_, err := s.Hub.Responses.Find(s.ctx, func(r sandbox.Response) bool { return r.ID == id })
		if err == nil {
			s.hubCancellations.Add(hubCancellation{taskID: taskID, sent: sent, acknowledged: time.Now()})
		}
	}()
}

// cancelThenKill cancels and withdraws work that waits for a peer, and kills sideclaw at the last response.
// The disk is slow meanwhile, so that a response which does not wait for its write is found out.
func (s *soak) cancelThenKill(l *link) fault {
	return fault{
		name: "cancels while the " + l.name + " is away, then kill -9", target: everything, harm: seversHub, wrapped: true,
		before: s.holdRuns,
		strike: func() {
			pause(s.Ctx, trafficSpan/4)
			l.peer.GoAway()
			s.releaseRuns()
			s.callers.Go(s.newPost(s.channels[1]).send)
			pause(s.Ctx, trafficSpan/4)
			s.setDisk(diskSlow)
			s.cancelPending(s.Ctx, 5)
			s.kill()
			s.setDisk(diskHealthy)
			s.wrapNext = false
		},
		heal: func() {
			l.peer.ComeBack()
			s.start()
		},
	}
}

// abortThenKill cancels a run that would never end by itself while the gateway is away, and kills sideclaw.
func (s *soak) abortThenKill() fault {
	var stuck *hubTurn
	return fault{
		name: "abort while the gateway is away, then kill -9", target: everything, harm: seversHub,
		before: func() {
			s.syncHub()
			stuck = s.newLoneHubTurn(endless)
			s.sendHubTurn(s.Ctx, stuck)
			rig.Must(s.Gateway.Runs.Find(s.Ctx, func(run *sandbox.Run) bool { return turnOf(run.Message) == stuck.name }))(s.T)
		},
		strike: func() {
			s.Gateway.GoAway()
			s.cancel(s.Ctx, s.Conn, s.WaitTask(stuck.name, func(t *pb.Task) bool { return t.Text == stuck.name }))
			// It may or may not be over by the kill.
			pause(s.Ctx, s.between(0, 100*time.Millisecond))
			s.kill()
		},
		heal: func() {
			s.Gateway.ComeBack()
			s.start()
			s.Until("the gateway has aborted "+stuck.name, func() bool { return s.runEndedBefore(stuck.name, time.Now()) })
		},
	}
}
