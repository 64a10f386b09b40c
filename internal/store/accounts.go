package store

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/secret"
)

const (
	account     = "TICKMESH"
	systemUser  = "system"
	gatePrefix  = "tickmesh.gate."
	gateTimeout = 4 * time.Second
	// gateRequests may be at JetStream at once. More are refused.
	gateRequests = 64
)

//go:embed accounts.conf
var accounts string

const backendPermissions = `{
  publish: ["tickmesh.api.>", "$SRV.>", "$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.TICKMESH_EVENTS",
            "$JS.API.CONSUMER.*.TICKMESH_EVENTS", "$JS.API.CONSUMER.*.TICKMESH_EVENTS.>",
            "$JS.API.CONSUMER.*.*.TICKMESH_EVENTS.*", "$JS.ACK.>"]
  subscribe: ["tickmesh.state.>", "tickmesh.event.>", "_INBOX.>"]
}`

// accountsConfig is the server's accounts and users, in its own configuration language.
func accountsConfig(s *secret.Secret, systemPassword string) string {
	public, _ := s.NodeKey()
	nodes, anonymous := fmt.Sprintf("{nkey: %q}", public), ""
	if s.Development() {
		nodes, anonymous = nodes+", {user: development}", "no_auth_user: development\n"
	}
	return strings.NewReplacer(
		"$NODE_USERS", "["+nodes+"]",
		"$BACKEND_USERS", fmt.Sprintf("[{user: %q, password: %q, permissions: %s}]", secret.BackendUser, s.BackendPassword(), backendPermissions),
		"$SYSTEM_USERS", fmt.Sprintf(`[{user: %q, password: %q, allowed_connection_types: ["IN_PROCESS"]}]`, systemUser, systemPassword),
	).Replace(accounts) + anonymous
}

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
