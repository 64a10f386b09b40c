package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/observe/telemetry"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/standby"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

const (
	// maxServing is how many requests one node works on at once.
	maxServing = 4096
	// maxMessage bounds an error's message, in characters, since it may quote the request.
	maxMessage = 1000
)

// apiServer carries the API's requests and replies, on a NATS connection of its own.
type apiServer struct {
	life      context.Context
	abort     context.CancelFunc // ends the requests that it is working on
	conn      *nats.Conn
	telemetry *telemetry.Telemetry
	slots     chan struct{} // a semaphore
	service   micro.Service
	stopOnce  sync.Once
}

func newAPIServer(life context.Context, s *store.Store, t *telemetry.Telemetry) (*apiServer, error) {
	conn, err := s.Dial()
	life, abort := context.WithCancel(life)
	return &apiServer{life: life, abort: abort, conn: conn, telemetry: t, slots: make(chan struct{}, maxServing)}, err
}

func (s *apiServer) serve(node *core.Core, members *cluster.Cluster, reachable func(heard []string) bool, handlers map[string]core.Handler) error {
	group, err := standby.Join(s.life, "api", s.conn, node.Env.Scheduler, members, reachable)
	if err != nil {
		return err
	}
	s.service, err = micro.AddService(s.conn, micro.Config{Name: "tickmesh", Version: "1.0.0", QueueGroup: "tickmesh",
		Description: "Matches, and the cluster that runs them.", Metadata: map[string]string{"node": members.Self().Name}})
	if err != nil {
		return err
	}
	maps.Copy(handlers, node.Handlers())
	for subject, h := range handlers {
		name := strings.SplitN(subject, ".", 3)[2]
		group.Cover(subject, func(m *nats.Msg) { s.answer(name, h, m, func(*nats.Msg) bool { return true }) })
		endpoint := micro.HandlerFunc(func(r micro.Request) {
			s.answer(name, h, &nats.Msg{Subject: subject, Reply: r.Reply(), Header: nats.Header(r.Headers()), Data: r.Data()}, group.Claim)
		})
		if err := s.service.AddEndpoint(strings.ReplaceAll(name, ".", "_"), endpoint, micro.WithEndpointSubject(subject)); err != nil {
			return err
		}
	}
	return s.conn.FlushTimeout(protocol.RequestTimeout)
}

// stop takes no more requests, and answers those that it has.
func (s *apiServer) stop() {
	s.stopOnce.Do(func() {
		if s.service != nil {
			_ = s.service.Stop()
		}
		_ = s.conn.FlushTimeout(time.Second)
		for range maxServing {
			s.slots <- struct{}{}
		}
		_ = s.conn.FlushTimeout(time.Second)
	})
}

// start gives a request a goroutine, since most wait for the journal. It reports whether there was room.
func (s *apiServer) start(work func()) bool {
	select {
	case s.slots <- struct{}{}:
	default:
		return false
	}
	go func() {
		defer func() { <-s.slots }()
		work()
	}()
	return true
}

// answer publishes its reply beside micro, with micro's error headers: micro's own must come before its handler returns.
func (s *apiServer) answer(name string, h core.Handler, m *nats.Msg, claim func(*nats.Msg) bool) {
	started := s.start(func() {
		mine := claim(m)
		if !mine {
			return
		}
		ctx, cancel := context.WithTimeout(s.life, protocol.RequestTimeout)
		defer cancel()
		ctx, traceparent, end := s.telemetry.StartRequest(ctx, name, m.Header)
		reply, err := h(ctx, traceparent, m.Data)
		end(err)
		s.reply(m.Reply, reply, err)
	})
	if !started {
		s.telemetry.Shed.Inc("api")
		s.reply(m.Reply, nil, api.Errorf(protocol.Busy, "the node is working on %d requests, or is stopping", maxServing))
	}
}

func (s *apiServer) reply(to string, reply any, err error) {
	// A node may publish where a backend may not, so it does not let one pick such a subject.
	if to == "" || strings.HasPrefix(to, "tickmesh.") || strings.HasPrefix(to, "$") {
		return
	}
	msg := nats.NewMsg(to)
	if err != nil {
		failure := *api.AsError(err)
		failure.Message = fmt.Sprintf("%.*s", maxMessage, failure.Message)
		quoted := strconv.QuoteToASCII(failure.Message) // users' text must not end the header
		msg.Header.Set(micro.ErrorHeader, strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
		msg.Header.Set(micro.ErrorCodeHeader, failure.Code)
		reply = api.Failure{Error: &failure}
	}
	msg.Data, _ = json.Marshal(reply) // replies are plain data
	if err := s.conn.PublishMsg(msg); errors.Is(err, nats.ErrMaxPayload) {
		s.reply(to, nil, api.Errorf(protocol.Invalid, "the reply is larger than NATS allows; ask for less"))
	}
}
