package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

// replicaSilence is how long a stream's leader may not have heard from a replica that counts as up.
const replicaSilence = 3 * time.Second

// StreamHealth is a stream as its leader sees it. With an Error it has only its name.
type StreamHealth struct {
	Usage
	Full     bool            `json:"full"`
	Leader   string          `json:"leader,omitempty"` // empty in a store of one server
	Replicas []ReplicaHealth `json:"replicas"`         // the others
	Error    string          `json:"error,omitempty"`
}

// ReplicaHealth is a copy of a stream.
type ReplicaHealth struct {
	Node string `json:"node"`
	Up   bool   `json:"up"`
	Lag  uint64 `json:"lag"` // in operations
}

// ConsumerHealth is how far a backend's consumer of key events has come.
type ConsumerHealth struct {
	Name           string `json:"name"`
	Pending        uint64 `json:"pending"` // events that it has not been sent
	Unacknowledged int    `json:"unacknowledged"`
	Paused         bool   `json:"paused,omitempty"`
	// Idle is the milliseconds since its last acknowledgement, or since it was made.
	Idle int64 `json:"idle_ms"`
}

// AllStreams names all of tickmesh's streams that exist. It needs the metadata leader.
func AllStreams(ctx context.Context, nc *nats.Conn) ([]string, error) {
	var page struct{ Streams []string } // one page holds 1,024
	err := CallJetStream(ctx, nc, "STREAM.NAMES", map[string]string{"subject": "tickmesh.>"}, &page)
	slices.SortFunc(page.Streams, func(a, b string) int {
		const digits = "0123456789"
		return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	})
	return page.Streams, err
}

// CheckStream asks a stream's leader about it.
func CheckStream(ctx context.Context, nc *nats.Conn, name string) StreamHealth {
	var info jetstream.StreamInfo
	err := CallJetStream(ctx, nc, "STREAM.INFO."+name, nil, &info)
	if err == nil && info.Cluster != nil && info.Cluster.Leader == "" {
		err = streams.ErrNoLeader
	} else if Code(err) == CodeUnavailable {
		err = errors.New("the store has no leader")
	}
	if err != nil {
		return StreamHealth{Usage: Usage{Stream: name}, Replicas: []ReplicaHealth{}, Error: err.Error()}
	}
	h := StreamHealth{Usage: usageOf(&info), Replicas: []ReplicaHealth{}}
	h.Full = h.Usage.Full() && info.Config.Metadata[maxBytesKey] != "" // only the journal's and the events' refuse matches
	if c := info.Cluster; c != nil {
		h.Leader = c.Leader
		for _, r := range c.Replicas {
			h.Replicas = append(h.Replicas, ReplicaHealth{r.Name, !r.Offline && r.Active > 0 && r.Active < replicaSilence, r.Lag})
		}
	}
	return h
}

// CheckConsumers returns the consumers of key events, those furthest behind first.
func CheckConsumers(ctx context.Context, nc *nats.Conn) (all []ConsumerHealth, err error) {
	for more := true; more && err == nil; {
		var page struct {
			Total     int
			Consumers []*jetstream.ConsumerInfo
			Missing   []string
		}
		err = CallJetStream(ctx, nc, "CONSUMER.LIST."+schema.EventStream, map[string]int{"offset": len(all)}, &page)
		for _, c := range page.Consumers {
			idle := c.TimeStamp.Sub(*cmp.Or(c.AckFloor.Last, &c.Created))
			all = append(all, ConsumerHealth{c.Name, c.NumPending, c.NumAckPending, c.Paused, idle.Milliseconds()})
		}
		if more = len(page.Consumers) > 0 && len(all) < page.Total; len(page.Missing) > 0 {
			err = errors.New("some consumers do not answer: " + strings.Join(page.Missing, ", "))
		}
	}
	behind := func(c ConsumerHealth) uint64 { return c.Pending + uint64(c.Unacknowledged) }
	slices.SortFunc(all, func(a, b ConsumerHealth) int {
		return cmp.Or(cmp.Compare(behind(b), behind(a)), strings.Compare(a.Name, b.Name))
	})
	return all, err
}
