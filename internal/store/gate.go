package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	gatePrefix  = "tickmesh.gate."
	gateTimeout = 4 * time.Second
	// gateRequests may be at JetStream at once. More are refused.
	gateRequests = 64
)

// serveGate passes backends' requests for pull consumers on to JetStream, and refuses those for push consumers.
func serveGate(ctx context.Context, nc *nats.Conn) error {
	slots := make(chan struct{}, gateRequests)
	_, err := nc.QueueSubscribe(gatePrefix+">", "gate", func(m *nats.Msg) {
		request, err := checkConsumer(m.Data)
		if err != nil {
			refuse(m, 400, err)
			return
		}
		select {
		case slots <- struct{}{}:
		default:
			refuse(m, 503, errors.New("too many consumers are being created; try again"))
			return
		}
		go func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, gateTimeout)
			defer cancel()
			reply, err := nc.RequestWithContext(ctx, "$JS.API.CONSUMER."+strings.TrimPrefix(m.Subject, gatePrefix), request)
			if err != nil {
				refuse(m, 503, fmt.Errorf("JetStream does not answer: %w", err))
				return
			}
			_ = m.Respond(reply.Data)
		}()
	})
	return err
}

// checkConsumer returns the request written anew, so that the server cannot read it differently.
func checkConsumer(data []byte) ([]byte, error) {
	var request server.CreateConsumerRequest
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, fmt.Errorf("not a consumer request: %w", err)
	}
	if c := request.Config; c.DeliverSubject != "" || c.Direct || c.Sourcing {
		return nil, errors.New("backends may create pull consumers only: leave deliver_subject out")
	}
	return json.Marshal(request)
}

func refuse(m *nats.Msg, status int, why error) {
	data, _ := json.Marshal(server.ApiResponse{Type: server.JSApiConsumerCreateResponseType, Error: &server.ApiError{
		Code: status, ErrCode: uint16(server.JSConsumerCreateErrF), Description: why.Error(),
	}})
	_ = m.Respond(data)
}
