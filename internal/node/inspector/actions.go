package inspector

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/observe/history"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

const maxOrder = 4 << 10 // bytes

// An order is the body of a request that changes something.
type order struct {
	// Nonce is of the match that the operator was looking at, whose id another may have taken since.
	Nonce  string `json:"nonce"`
	Player string `json:"player"`
	Reason string `json:"reason"`
	Ban    bool   `json:"ban"`
}

// readOrder insists on JSON. A browser lets a page of another origin send that only if the server agrees, which a node
// never does. So this holds even where a proxy adds the token for a user who has logged in to it.
func readOrder(r *http.Request) (o order, err error) {
	if r.Header.Get("Content-Type") != "application/json" {
		return o, api.Errorf(protocol.Invalid, "the request's Content-Type must be application/json")
	}
	if err := json.NewDecoder(io.LimitReader(r.Body, maxOrder)).Decode(&o); err != nil {
		return o, api.Errorf(protocol.Invalid, "the request is not a JSON object of up to %d bytes: %v", maxOrder, err)
	}
	return o, nil
}

// done keeps a record of what an operator has done. The page puts the match's id after the entry's Detail.
func (s *Server) done(e history.Entry, err error) (any, error) {
	if err == nil {
		e.Kind, e.Node = history.Operator, s.Node
		s.Core.Env.Log.Info("an operator has used the inspector", "action", e.Detail, "match", e.Match, "reason", e.Reason)
		s.Core.Env.History.Add(e)
	}
	return struct{}{}, err
}

func (s *Server) kick(ctx context.Context, r *http.Request) (any, error) {
	o, err := readOrder(r)
	if err == nil {
		_, err = s.Core.Matches.Kick(ctx, "", api.Kick{ID: r.PathValue("id"), Nonce: o.Nonce, Player: o.Player, Reason: o.Reason, Ban: o.Ban})
	}
	verb := "kicked"
	if o.Ban {
		verb = "banned"
	}
	return s.done(history.Entry{Match: r.PathValue("id"), Detail: verb + " " + o.Player + " from", Reason: o.Reason}, err)
}

func (s *Server) end(ctx context.Context, r *http.Request) (any, error) {
	o, err := readOrder(r)
	if err == nil {
		_, err = s.Core.Matches.EndWith(ctx, api.Ref{ID: r.PathValue("id"), Nonce: o.Nonce}, "an operator ended it")
	}
	return s.done(history.Entry{Match: r.PathValue("id"), Detail: "ended"}, err)
}

func (s *Server) drain(ctx context.Context, r *http.Request) (any, error) {
	_, err := readOrder(r)
	if err == nil {
		_, err = s.Core.Admin.Drain(ctx, "", api.Drain{Node: r.PathValue("node")})
	}
	return s.done(history.Entry{Detail: "drained " + r.PathValue("node")}, err)
}
