package store

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/testkit"
)

func TestAnOutsideNATSMustSyncEachWrite(t *testing.T) {
	t.Parallel()
	const imports = `imports: [{service: {account: SYS, subject: "$SYS.REQ.SERVER.PING.JSZ"}}]`
	for name, test := range map[string]struct {
		interval, imports string
		refused, warned   bool
	}{
		"it does":          {"always", imports, false, false},
		"it does not":      {"2m", imports, true, false},
		"it does not tell": {"2m", "", false, true},
	} {
		o := &server.Options{}
		ok(t, o.ProcessConfigString(fmt.Sprintf(`
			listen: "127.0.0.1:-1"
			jetstream {store_dir: %q, sync_interval: %q}
			accounts {
				A {jetstream: enabled, users: [{user: a, password: a}], %s}
				SYS {exports: [{service: "$SYS.REQ.SERVER.PING.JSZ", response_type: stream, accounts: [A]}]}
			}
			system_account: SYS`, t.TempDir(), test.interval, test.imports)))
		var log testkit.Buffer
		cfg := Config{Name: "a", URL: "nats://a:a@" + testkit.ServeNATS(t, o).Addr().String(), Log: slog.New(slog.NewTextHandler(&log, nil))}
		s, err := Start(deadline(t), cfg, join(t, cfg).cluster)
		if err == nil {
			s.Close()
		}
		if strings.Contains(fmt.Sprint(err), "sync_interval: always") != test.refused || strings.Contains(log.String(), "sync_interval: always") != test.warned {
			t.Errorf("%s: %v, and the log: %s", name, err, log.String())
		}
	}
}
