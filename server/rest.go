package server

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/sideclaw/sideclaw/gen/sideclaw/v1"
	"github.com/sideclaw/sideclaw/server/apijson"
)

// restGateway transcodes REST to the services. It registers clients, not servers, which would skip the interceptors.
func restGateway(services grpc.ClientConnInterface) http.Handler {
	noHeader := func(string) (string, bool) { return "", false }
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, &codec{runtime.JSONPb{MarshalOptions: apijson.Options}}),
		runtime.WithErrorHandler(restError), runtime.WithRoutingErrorHandler(routingError),
		runtime.WithIncomingHeaderMatcher(noHeader),
		// Else `curl -d` could turn a POST into a GET.
		runtime.WithDisablePathLengthFallback(),
	)
	ctx := context.Background()
	if err := errors.Join(
		pb.RegisterChannelServiceHandlerClient(ctx, mux, pb.NewChannelServiceClient(services)),
		pb.RegisterTaskServiceHandlerClient(ctx, mux, pb.NewTaskServiceClient(services)),
		pb.RegisterStatusServiceHandlerClient(ctx, mux, pb.NewStatusServiceClient(services)),
		pb.RegisterRelayPostServiceHandlerClient(ctx, mux, pb.NewRelayPostServiceClient(services)),
		pb.RegisterDelegateServiceHandlerClient(ctx, mux, pb.NewDelegateServiceClient(services)),
		pb.RegisterSearchServiceHandlerClient(ctx, mux, pb.NewSearchServiceClient(services)),
	); err != nil {
		panic(err) // the generated code returns none
	}
	return mux
}

// codec serves any Content-Type, so that a bare `curl -d` works.
type codec struct{ runtime.JSONPb }

// Marshal is given a message or, for a line of a stream, grpc-gateway's map around one.
func (c *codec) Marshal(value any) ([]byte, error) { return apijson.Compact(c.JSONPb.Marshal(value)) }

// NewDecoder reads the whole body as one message.
func (*codec) NewDecoder(body io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(into any) error {
		data, err := io.ReadAll(body)
		if err != nil {
			return err
		}
		return apijson.Unmarshal(data, into.(proto.Message))
	})
}
