package node

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/standby"
)

const (
	// maxRequest is the largest request, in bytes.
	maxRequest = 64 << 10
	// maxServing is how many requests one node works on at once.
	maxServing = 4096
	// maxMessage bounds an error's message, in characters, since it may quote the request.
	maxMessage = 1000
)

// A handler answers one kind of request. The traceparent is for passing on.
type handler func(ctx context.Context, traceparent string, body []byte) (any, error)

func handle[Request, Reply any](answer func(context.Context, string, Request) (Reply, error)) handler {
	return func(ctx context.Context, traceparent string, body []byte) (any, error) {
		var request Request
		if err := decode(body, &request); err != nil {
			return nil, api.Errorf(protocol.Invalid, "%v", err)
		}
		return answer(ctx, traceparent, request)
	}
}

// A service serves the API on a connection of its own.
type service struct {
	*Node
	conn   *nats.Conn
	slots  chan struct{}
	queues queues
}

func (n *Node) serveAPI(context.Context) error {
	conn, err := n.store.Dial()
	if err != nil {
		return err
	}
	s := &service{Node: n, conn: conn, slots: make(chan struct{}, maxServing)}
	group, err := standby.Join(n.life, "api", conn, n.cluster, n.store.Reachable)
	if err != nil {
		return err
	}
	svc, err := micro.AddService(conn, micro.Config{Name: "tickmesh", Version: "1.0.0", QueueGroup: "tickmesh",
		Description: "Matches, and the cluster that runs them.", Metadata: map[string]string{"node": n.config.Name}})
	if err != nil {
		return err
	}
	n.stopAPI = sync.OnceFunc(func() { s.stop(svc) })
	n.onClose(n.stopAPI)
	for subject, h := range map[string]handler{
		api.MatchCreate: handle(s.create), api.MatchGet: handle(s.get), api.MatchList: handle(s.list),
		api.MatchJoin: handle(s.join), api.MatchWatch: handle(s.watch), api.MatchCommand: handle(s.command),
		api.MatchKick: handle(s.kick), api.MatchEnd: handle(s.end), api.ClusterStatus: handle(s.status),
		api.NodeDrain: handle(s.drainNode), api.ClusterRebalance: handle(s.rebalance),
	} {
		name := strings.SplitN(subject, ".", 3)[2]
		group.Cover(subject, func(m *nats.Msg) { s.serve(name, h, m, func(*nats.Msg) bool { return true }) })
		endpoint := micro.HandlerFunc(func(r micro.Request) {
			s.serve(name, h, &nats.Msg{Subject: subject, Reply: r.Reply(), Header: nats.Header(r.Headers()), Data: r.Data()}, group.Claim)
		})
		if err := svc.AddEndpoint(strings.ReplaceAll(name, ".", "_"), endpoint, micro.WithEndpointSubject(subject)); err != nil {
			return err
		}
	}
	if _, err := conn.Subscribe(queueSubject(n.cluster.Self()), s.serveQueue); err != nil {
		return err
	}
	return conn.FlushTimeout(protocol.RequestTimeout)
}

// stop takes no more requests, and answers those that it has.
func (s *service) stop(svc micro.Service) {
	_ = svc.Stop()
	_ = s.conn.FlushTimeout(time.Second)
	for range maxServing {
		s.slots <- struct{}{}
	}
	_ = s.conn.FlushTimeout(time.Second)
}

// serve gives each request a goroutine, since most wait for the journal. micro's own replies
// must come before its handler returns, so these are published beside it, with its error headers.
func (s *service) serve(name string, h handler, m *nats.Msg, claim func(*nats.Msg) bool) {
	select {
	case s.slots <- struct{}{}:
	default:
		s.env.Telemetry.Shed.Inc("api")
		s.reply(m.Reply, nil, api.Errorf(protocol.Busy, "the node is working on %d requests, or is stopping", maxServing))
		return
	}
	go func() {
		defer func() { <-s.slots }()
		if !claim(m) {
			return
		}
		ctx, cancel := context.WithTimeout(s.life, protocol.RequestTimeout)
		defer cancel()
		ctx, traceparent, end := s.env.Telemetry.Request(ctx, name, m.Header)
		reply, err := h(ctx, traceparent, m.Data)
		end(err)
		s.reply(m.Reply, reply, err)
	}()
}

func (s *service) reply(to string, reply any, err error) {
	// A node may publish where a backend may not, so it does not let one pick such a subject.
	if to == "" || strings.HasPrefix(to, "tickmesh.") || strings.HasPrefix(to, "$") {
		return
	}
	msg := nats.NewMsg(to)
	if err != nil {
		failure := api.AsError(err)
		failure = api.Errorf(failure.Code, "%.*s", maxMessage, failure.Message)
		quoted := strconv.QuoteToASCII(failure.Message) // users' text must not end the header
		msg.Header.Set(micro.ErrorHeader, strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
		msg.Header.Set(micro.ErrorCodeHeader, failure.Code)
		reply = api.Failure{Error: failure}
	}
	msg.Data, _ = json.Marshal(reply) // replies are plain data
	if err := s.conn.PublishMsg(msg); errors.Is(err, nats.ErrMaxPayload) {
		s.reply(to, nil, api.Errorf(protocol.Invalid, "the reply is larger than NATS allows; ask for less"))
	}
}
