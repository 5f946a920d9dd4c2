package server

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sideclaw/sideclaw/connectors/relay"
	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/internal/fault"
)

// postWait is within the 20 s that skill scripts allow.
const postWait = 15 * time.Second

func (s services) RelayPost(ctx context.Context, request *pb.RelayPostRequest) (*pb.RelayPostResponse, error) {
	account, err := s.accountFor(request)
	if err != nil {
		return nil, err
	}
	t, err := account.NewPost(request.ChannelId, request.FlowId, request.Content, request.IsSynthesis)
	if err != nil {
		return nil, err
	}
	makeRepeatable(&t, request.RequestId, t.Network, t.Lane, request.Content, strconv.FormatBool(request.IsSynthesis))
	id, err := s.Bridge.Post(&t)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, postWait, &fault.Error{
		Reason: fault.PostPending, TaskID: id.String(),
		Message: "the relay has not taken the post yet; it is recorded as task " + id.String() + " and will be retried, so do not post it again",
	})
	defer cancel()
	posted, err := s.Bridge.Await(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	if err := posted.Err(); err != nil {
		return nil, err
	}
	return &pb.RelayPostResponse{Success: true, MessageId: posted.MessageID}, nil
}

// channelRequest is any request about one relay channel.
type channelRequest interface {
	GetChannelId() string
	GetAccount() string
}

// accountFor picks the relay account for a request. It never guesses between two.
func (s *Server) accountFor(request channelRequest) (*relay.Account, error) {
	name, channelID := request.GetAccount(), request.GetChannelId()
	keep := func(accounts []*relay.Account, fits func(*relay.Account) bool) []*relay.Account {
		return slices.DeleteFunc(slices.Clone(accounts), func(a *relay.Account) bool { return !fits(a) })
	}
	named := keep(s.Relays, func(a *relay.Account) bool { return name == "" || a.Name() == name })
	allowed := keep(named, func(a *relay.Account) bool { return a.Allows(channelID) })
	switch {
	case len(s.Relays) == 0:
		return nil, fault.New(fault.NotConfigured, "no relay is configured; set ARP_RELAY_URL, ARP_TOKEN and ARP_AGENT_ID, or run `sideclaw init`")
	case len(named) == 0:
		return nil, fault.New(fault.InvalidArgument, "account: must be one of %s", accountNames(s.Relays))
	case len(allowed) == 0:
		return nil, fault.New(fault.Forbidden, "channel_id: the channel is not in the account's list of channels")
	case len(allowed) == 1:
		return allowed[0], nil
	}
	if members := keep(allowed, func(a *relay.Account) bool { return a.Knows(channelID) }); len(members) == 1 {
		return members[0], nil
	}
	return nil, fault.New(fault.InvalidArgument, "account: needed to choose between %s", accountNames(allowed))
}

func accountNames(accounts []*relay.Account) string {
	var names []string
	for _, account := range accounts {
		names = append(names, account.Name())
	}
	return strings.Join(names, ", ")
}
