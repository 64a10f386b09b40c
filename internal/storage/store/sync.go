package store

import (
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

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
