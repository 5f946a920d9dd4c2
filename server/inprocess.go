package server

import (
	"cmp"
	"context"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// inProcess is a gRPC connection to the services that encodes nothing and uses no
// socket. REST and MCP call through it, so they pass the same interceptors as gRPC.
type inProcess struct {
	server  *Server
	methods map[string]method
}

type method struct {
	service any
	unary   grpc.MethodHandler
	stream  grpc.StreamHandler
}

// RegisterService implements grpc.ServiceRegistrar, for this connection and for the real server.
func (c *inProcess) RegisterService(desc *grpc.ServiceDesc, service any) {
	c.server.grpc.RegisterService(desc, service)
	for _, m := range desc.Methods {
		c.methods["/"+desc.ServiceName+"/"+m.MethodName] = method{service: service, unary: m.Handler}
	}
	for _, m := range desc.Streams {
		c.methods["/"+desc.ServiceName+"/"+m.StreamName] = method{service: service, stream: m.Handler}
	}
}

// shallowCopy moves a message's fields into another without copying what they point at.
func shallowCopy(to, from any) error {
	target := to.(proto.Message).ProtoReflect()
	from.(proto.Message).ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		target.Set(field, value)
		return true
	})
	return nil
}

// Invoke implements grpc.ClientConnInterface.
func (c *inProcess) Invoke(ctx context.Context, name string, request, reply any, _ ...grpc.CallOption) error {
	m := c.methods[name]
	response, err := m.unary(m.service, ctx, func(into any) error { return shallowCopy(into, request) }, c.server.unary)
	if err != nil {
		return err
	}
	return shallowCopy(reply, response)
}

// NewStream implements grpc.ClientConnInterface, for methods with one request and many responses.
func (c *inProcess) NewStream(ctx context.Context, _ *grpc.StreamDesc, name string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	m, p := c.methods[name], &pipe{ctx: ctx, responses: make(chan any), ended: make(chan struct{})}
	p.start = func() {
		defer close(p.ended)
		p.err = c.server.streaming(m.service, serverEnd{pipe: p}, &grpc.StreamServerInfo{FullMethod: name, IsServerStream: true}, m.stream)
	}
	return &clientEnd{pipe: p}, nil
}

// pipe carries one streaming call. err may be read once ended is closed.
type pipe struct {
	ctx       context.Context
	start     func()
	request   any
	responses chan any
	ended     chan struct{}
	err       error
}

func (p *pipe) Context() context.Context { return p.ctx }

type serverEnd struct{ *pipe }

func (serverEnd) SetHeader(metadata.MD) error  { return nil }
func (serverEnd) SendHeader(metadata.MD) error { return nil }
func (serverEnd) SetTrailer(metadata.MD)       {}
func (s serverEnd) RecvMsg(into any) error     { return shallowCopy(into, s.request) }

func (s serverEnd) SendMsg(response any) error {
	select {
	case s.responses <- response:
		return nil
	case <-s.ended:
		return io.EOF
	}
}

type clientEnd struct {
	*pipe
	next any
}

func (*clientEnd) Trailer() metadata.MD { return nil }
func (*clientEnd) CloseSend() error     { return nil }

func (c *clientEnd) SendMsg(request any) error {
	c.request = request
	go c.start()
	return nil
}

// Header waits for the first response, so that a refusal is an ordinary REST error, not the end of a stream.
func (c *clientEnd) Header() (metadata.MD, error) {
	if c.next == nil {
		select {
		case c.next = <-c.responses:
		case <-c.ended:
			return nil, c.err
		}
	}
	return nil, nil
}

func (c *clientEnd) RecvMsg(into any) error {
	if _, err := c.Header(); c.next == nil {
		return cmp.Or(err, io.EOF)
	}
	defer func() { c.next = nil }()
	return shallowCopy(into, c.next)
}
