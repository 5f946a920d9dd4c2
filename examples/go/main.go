// Command go finds an agent, delegates a message to it, and watches the task end.
//
//	go run ./examples/go weather "Rain today?"
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: go run ./examples/go QUERY MESSAGE")
	}
	if err := ask(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func ask(ctx context.Context, query, message string) error {
	address := strings.TrimPrefix(cmp.Or(os.Getenv("SIDECLAW_URL"), "http://127.0.0.1:19791"), "http://")
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	if token := os.Getenv("SIDECLAW_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	found, err := pb.NewSearchServiceClient(conn).Search(ctx, &pb.SearchRequest{Query: query, Limit: 1})
	if err != nil {
		return err
	}
	if len(found.Agents) == 0 || len(found.Agents[0].Skills) == 0 {
		return errors.New("no agent offers that")
	}
	agent := found.Agents[0]
	// Strangers write these texts; %q keeps their control characters from the terminal.
	fmt.Printf("asking %q\n", agent.Name)

	started, err := pb.NewDelegateServiceClient(conn).Delegate(ctx, &pb.DelegateRequest{
		AgentId: agent.Name, SkillId: cmp.Or(agent.BestSkillId, agent.Skills[0].Id), Message: message, ReturnImmediately: true,
	})
	if err != nil {
		return err
	}

	events, err := pb.NewTaskServiceClient(conn).WatchTasks(ctx, &pb.WatchTasksRequest{Id: started.Id})
	if err != nil {
		return err
	}
	for {
		event, err := events.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if task := event.Task; task != nil {
			fmt.Printf("%s %q\n", task.State, cmp.Or(task.Error, task.Answer))
		}
	}
}
