package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/clock"
	"github.com/tickmesh/tickmesh/internal/sim/network"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// A read that has no answer is repeated after one of these, and then ever later, as the real client's is.
	hedgeReplica, hedgeLeader, maxHedge = 10 * time.Millisecond, 250 * time.Millisecond, time.Second
	batchMessages                       = 64
)

type client struct {
	*Store
	host    network.Host
	process *clock.Process
}

// Log returns the store as a process on a host reaches it.
func (s *Store) Log(host network.Host, p *clock.Process) streams.Log { return &client{s, host, p} }

// route says who may take a request, and whether it is repeated.
type route struct {
	stream *stream
	leader bool
	hedge  time.Duration
}

// pick returns a replica that NATS could send a request to. It may be one that will never answer.
func (c *client) pick(to route) (picked *replica) {
	first := c.agenda.Rand().IntN(Replicas)
	for i := range Replicas {
		r := c.replicas[(first+i)%Replicas]
		switch {
		case r.process.Dead() || to.leader && !to.stream.claimsToLead(r):
		case to.leader && !c.network.Open(c.host, r.host): // NATS sends to all that claim to lead
			picked = r
		default:
			return r
		}
	}
	return picked
}

func (c *client) send(from, to network.Host, receiver *clock.Process, deliver func()) {
	if !c.agenda.Chance(c.Loss) {
		c.network.Send(from, to, receiver, deliver)
	}
}

// request has a replica serve a request, and returns the first answer that comes back before ctx ends.
func request[T any](ctx context.Context, c *client, to route, serve func(r *replica, answer func(T, error))) (T, error) {
	var first struct {
		clock.Signal
		value T
		err   error
	}
	switch {
	case to.stream == nil && to.leader && to.hedge != 0: // only a read gets an answer from the metadata's leader
		return first.value, streams.ErrNoStream
	case to.stream == nil:
		return first.value, streams.ErrNoLeader
	}
	for wait := cmp.Or(to.hedge, clock.Forever); ctx.Err() == nil; wait = min(wait+wait/3, maxHedge) {
		r := c.pick(to)
		if r == nil {
			return first.value, streams.ErrNoLeader
		}
		c.send(c.host, r.host, r.process, func() {
			if to.leader && !to.stream.claimsToLead(r) {
				return
			}
			serve(r, func(value T, err error) {
				c.send(r.host, c.host, c.process, func() {
					first.value, first.err = value, err
					first.Set()
				})
			})
		})
		if c.process.Await(ctx, &first.Signal, wait) {
			return first.value, first.err
		}
	}
	return first.value, streams.ErrTimeout
}

func (c *client) Append(ctx context.Context, w streams.Write) (uint64, error) {
	if len(w.Data) > protocol.MaxMessage {
		return 0, streams.Permanent{Err: streams.ErrTooLarge}
	}
	w.Data = slices.Clone(w.Data)
	st := c.stream(w.Stream)
	to := route{stream: st, leader: true}
	if !w.NoAck {
		return request(ctx, c, to, func(r *replica, answer func(uint64, error)) { st.write(r, w, answer) })
	}
	if r := c.pick(to); r != nil {
		c.send(c.host, r.host, r.process, func() { st.write(r, w, func(uint64, error) {}) })
	}
	return 0, nil
}

func (c *client) Read(ctx context.Context, q streams.Query) (streams.Message, error) {
	to := route{c.stream(q.Stream), q.Leader, hedgeReplica}
	if q.Leader {
		to.hedge = hedgeLeader
	}
	m, err := request(ctx, c, to, func(r *replica, answer func(streams.Message, error)) {
		answer(to.stream.find(to.stream.seenBy(r), q), nil)
	})
	if q.Leader {
		m.Header = nil
	}
	m.Age = c.process.Wall().Sub(m.Time)
	return m, err
}

func (c *client) ReadBatch(ctx context.Context, stream, subject string, seq uint64) ([]streams.Message, error) {
	to := route{stream: c.stream(stream), hedge: hedgeReplica}
	return request(ctx, c, to, func(r *replica, answer func([]streams.Message, error)) {
		var batch []streams.Message
		for e := range to.stream.matching(to.stream.seenBy(r), subject, seq) {
			if batch = append(batch, e.Message); len(batch) == batchMessages {
				break
			}
		}
		answer(batch, nil)
	})
}

func (c *client) Subjects(ctx context.Context, stream, filter string) (map[string]uint64, streams.State, error) {
	type info struct {
		streams.State
		counts map[string]uint64
	}
	to := route{stream: c.stream(stream), leader: true}
	got, err := request(ctx, c, to, func(r *replica, answer func(info, error)) {
		log, all := to.stream.seenBy(r), info{counts: map[string]uint64{}}
		for i := range log {
			e := &log[i]
			all.LastTime = e.Time
			if all.Messages == 0 {
				all.FirstSeq, all.FirstTime = e.Seq, e.Time
			}
			if !e.purged {
				all.Messages++
			} else if all.Messages == 0 {
				all.FirstSeq, all.FirstTime = e.Seq+1, time.Time{}
			}
			if e.matches(filter) {
				all.counts[e.Subject]++
			}
		}
		answer(all, nil)
	})
	return got.counts, got.State, err
}

func (c *client) Purge(ctx context.Context, p streams.Purge) error {
	st := c.stream(p.Stream)
	_, err := request(ctx, c, route{stream: st, leader: true}, func(r *replica, answer func(struct{}, error)) {
		if r != st.leader || !st.hasQuorum(r) {
			return
		}
		for e := range st.matching(st.log[:st.synced], cmp.Or(p.Filter, ">"), 0) {
			e.purged = p.Before == 0 || e.Seq < p.Before
		}
		answer(struct{}{}, nil)
	})
	return err
}
