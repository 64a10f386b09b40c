package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/runtime/standby"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

const (
	consumerAPI = "$JS.API.CONSUMER."
	// gatePrefix stands for consumerAPI in the requests that accounts.conf sends to the nodes.
	gatePrefix  = "tickmesh.gate."
	gateTimeout = 4 * time.Second
	// gateRequests of one gate may be at JetStream at once. More are refused.
	gateRequests = 256
	// maxSubject leaves room in NATS's 4,096 bytes a line for whatever a gate adds.
	maxSubject = 1024
)

// A gate passes a backend's requests about consumers on to JetStream. It keeps the backend to its own
// consumers, and refuses push consumers, which could deliver to any of the nodes' subjects.
type gate struct {
	ctx    context.Context
	nc     *nats.Conn
	hidden string // comes before JetStream's subjects on nc
	owner  owner
	slots  chan struct{}
}

func newGate(ctx context.Context, nc *nats.Conn, hidden, backend string) *gate {
	return &gate{ctx: ctx, nc: nc, hidden: hidden, owner: owner(backend), slots: make(chan struct{}, gateRequests)}
}

// serveShared makes this one of the gates of an outside NATS, whose backends are all one to the nodes.
func (g *gate) serveShared(group *standby.Group) error {
	serve := func(m *nats.Msg, mine func() bool) { g.handle(m, strings.TrimPrefix(m.Subject, gatePrefix), mine) }
	group.Cover(gatePrefix+">", func(m *nats.Msg) { serve(m, always) })
	_, err := g.nc.QueueSubscribe(gatePrefix+">", "gate", func(m *nats.Msg) {
		serve(m, func() bool { return group.Claim(m) })
	})
	return err
}

func always() bool { return true }

// handle answers a request, whose subject after consumerAPI is call, if it is still this gate's to answer.
func (g *gate) handle(m *nats.Msg, call string, mine func() bool) {
	select {
	case g.slots <- struct{}{}:
	default:
		refuse(m, errors.New("too many requests about consumers at once; try again"))
		return
	}
	go func() {
		defer func() { <-g.slots }()
		if !mine() {
			return
		}
		ctx, cancel := context.WithTimeout(g.ctx, gateTimeout)
		defer cancel()
		reply, err := g.answer(ctx, call, m.Data)
		if err != nil {
			refuse(m, err)
			return
		}
		_ = m.Respond(raw(reply))
	}()
}

func (g *gate) answer(ctx context.Context, call string, body []byte) (object, error) {
	verb, name, err := parseCall(call)
	if err != nil {
		return nil, err
	}
	switch verb {
	case "NAMES", "LIST":
		return g.list(ctx, verb, body)
	case "CREATE":
		name, body, err = g.owner.checkConsumer(name, body)
	case "INFO", "DELETE", "PAUSE", "UNPIN", "RESET":
		name, err = g.owner.stored(name)
	default:
		err = invalid("backends may not use CONSUMER.%.20s", verb)
	}
	if err != nil {
		return nil, err
	}
	reply, err := g.ask(ctx, verb+"."+schema.EventStream+"."+name, body)
	g.owner.show(reply)
	return reply, err
}

// parseCall reads VERB.STREAM[.NAME]. A filter after the name is left out, as the request has it too.
func parseCall(call string) (verb, name string, err error) {
	if len(consumerAPI+call) > maxSubject {
		return "", "", invalid("the subject is longer than %d bytes", maxSubject)
	}
	tokens := append(strings.Split(strings.TrimPrefix(call, "DURABLE."), "."), "", "")
	if tokens[1] != schema.EventStream {
		return "", "", invalid("backends may use only the consumers of %s, and not their leaders", schema.EventStream)
	}
	return tokens[0], tokens[2], nil
}

func (g *gate) ask(ctx context.Context, call string, body []byte) (reply object, err error) {
	m, err := g.nc.RequestWithContext(ctx, g.hidden+consumerAPI+call, body)
	if err != nil {
		return nil, fmt.Errorf("JetStream does not answer: %w", err)
	}
	return reply, json.Unmarshal(m.Data, &reply)
}

// list goes through JetStream's pages, and returns the owner's consumers as one.
func (g *gate) list(ctx context.Context, verb string, body []byte) (object, error) {
	var request server.ApiPagedRequest
	if len(body) > 0 && json.Unmarshal(body, &request) != nil || request.Offset < 0 {
		return nil, invalid("not a request for a page")
	}
	own := []json.RawMessage{}
	for offset := 0; ; {
		page, err := g.ask(ctx, verb+"."+schema.EventStream, fmt.Appendf(nil, `{"offset":%d}`, offset))
		if err != nil || page["error"] != nil {
			return page, err
		}
		items := jsonField[[]json.RawMessage](page, "consumers")
		own = append(own, g.owner.filter(items)...)
		offset += jsonField[int](page, "limit")
		if len(items) == 0 || offset >= jsonField[int](page, "total") {
			return object{"type": page["type"], "total": raw(len(own)), "offset": raw(request.Offset),
				"limit": raw(journal.MaxConsumers), "consumers": raw(own[min(request.Offset, len(own)):])}, nil
		}
	}
}

// checkConsumer returns the name under which a consumer is stored, and the request written anew, so that the
// server cannot read it differently. The name in the subject may be empty.
func (o owner) checkConsumer(name string, data []byte) (string, []byte, error) {
	var request server.CreateConsumerRequest
	if err := json.Unmarshal(data, &request); err != nil {
		return "", nil, invalid("not a consumer request: %.200v", err)
	}
	c := &request.Config
	if c.DeliverSubject != "" || c.Direct || c.Sourcing {
		return "", nil, invalid("backends may create pull consumers only: leave deliver_subject out")
	}
	name = cmp.Or(name, c.Name, c.Durable, rand.Text())
	if cmp.Or(c.Name, name) != name || cmp.Or(c.Durable, name) != name {
		return "", nil, invalid("the subject, name and durable_name do not agree on the consumer's name")
	}
	name, err := o.stored(name)
	if err != nil {
		return "", nil, err
	}
	c.Name = name
	if c.Durable != "" {
		c.Durable = name
	}
	data, err = json.Marshal(request)
	return name, data, err
}

func invalid(format string, args ...any) error {
	return &server.ApiError{Code: 400, ErrCode: uint16(server.JSBadRequestErr), Description: fmt.Sprintf(format, args...)}
}

// refuse answers as JetStream would. An error that is not the request's fault is one to try again after.
func refuse(m *nats.Msg, why error) {
	failure, ok := errors.AsType[*server.ApiError](why)
	if !ok {
		failure = &server.ApiError{Code: 503, ErrCode: uint16(server.JSClusterNotAvailErr), Description: why.Error()}
	}
	_ = m.Respond(raw(server.ApiResponse{Type: server.JSApiConsumerCreateResponseType, Error: failure}))
}
