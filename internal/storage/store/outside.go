package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/runtime/scheduler"
	"github.com/tickmesh/tickmesh/internal/runtime/standby"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
)

// The oldest NATS that has batched direct gets, by which a takeover reads a journal.
const leastMajor, leastMinor = 2, 11

// startOutside checks an outside NATS, and serves its backends.
func (s *Store) startOutside(ctx context.Context, c membership.View) (err error) {
	if err := checkVersion(s.nc.ConnectedServerVersion()); err != nil {
		return connectError(s.ClientURL(), err)
	}
	if s.replicas, err = countReplicas(ctx, s.nc, s.cfg.Log); err != nil {
		return connectError(s.ClientURL(), err)
	}
	if err := checkSync(s.nc, s.cfg.Log); err != nil {
		return err
	}
	return s.serveGate(c)
}

// OutsideReplicas checks the version of an outside NATS, and returns how many copies its streams should have.
func OutsideReplicas(ctx context.Context, nc *nats.Conn) (int, error) {
	if err := checkVersion(nc.ConnectedServerVersion()); err != nil {
		return 0, fmt.Errorf("NATS: %w", err)
	}
	return countReplicas(ctx, nc, slog.Default())
}

func checkVersion(version string) error {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	if err != nil || major < leastMajor || major == leastMajor && minor < leastMinor {
		return fmt.Errorf("it has version %.40q, and tickmesh needs %d.%d or later", version, leastMajor, leastMinor)
	}
	return nil
}

// countReplicas asks JetStream whether it is a cluster. The server's greeting does not tell: a single leaf node
// has a cluster's name, and the JetStream of a server may be another's. So this asks for something that only a
// cluster can do, to a stream that does not exist.
func countReplicas(ctx context.Context, nc *nats.Conn, log *slog.Logger) (replicas int, err error) {
	warnAt := time.Now().Add(15 * time.Second)
	err = retry.Policy{Every: pingEvery / 4}.Do(ctx, func() error {
		try, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		err := journal.CallJetStream(try, nc, "STREAM.LEADER.STEPDOWN.TICKMESH_NO_SUCH_STREAM", nil, nil)
		refusal, answered := errors.AsType[*jetstream.APIError](err)
		switch {
		case answered && refusal.ErrorCode == jetstream.ErrorCode(server.JSClusterRequiredErr):
			replicas = 1
		case answered || err == nil:
			replicas = 3
		default:
			if time.Now().After(warnAt) {
				warnAt = time.Now().Add(time.Minute)
				log.Warn("waiting for JetStream; check that this NATS and this account have it", "err", err)
			}
			return err
		}
		return nil
	})
	return replicas, err
}

// serveGate serves the backends' requests for consumers, on a connection that carries nothing else.
func (s *Store) serveGate(c membership.View) error {
	nc, err := s.Dial()
	if err != nil {
		return err
	}
	group, err := standby.Join(s.ctx, "gate", nc, scheduler.NewReal(), c, s.Reachable)
	if err != nil {
		return err
	}
	return newGate(s.ctx, nc, "", "").serveShared(group)
}

const needsSync = `its jetstream block needs "sync_interval: always", or a power cut loses acknowledged results`

// checkSync refuses an outside NATS that acknowledges writes before it has synced them. Only the system account can
// ask that, unless it exports the subject to the nodes' account.
func checkSync(nc *nats.Conn, log *slog.Logger) error {
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = replies.Unsubscribe() }()
	if err := nc.PublishRequest("$SYS.REQ.SERVER.PING.JSZ", replies.Subject, nil); err != nil {
		return err
	}
	told := false
	for wait := pingEvery; ; wait = roundTrip {
		m, err := replies.NextMsg(wait)
		if err != nil {
			break
		}
		var reply server.ServerAPIJszResponse
		if json.Unmarshal(m.Data, &reply) != nil || reply.Server == nil || reply.Data == nil || reply.Data.Disabled {
			continue
		}
		if !reply.Data.Config.SyncAlways {
			return fmt.Errorf("the NATS server %s does not sync each write: %s", reply.Server.Name, needsSync)
		}
		told = true
	}
	if !told {
		log.Warn("the outside NATS does not tell this account whether it syncs each write; " + needsSync + " (see docs/concepts/storage.md)")
	}
	return nil
}
