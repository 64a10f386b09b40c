package tests

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// A transcript keeps all that is written or logged.
type transcript struct{ testkit.Buffer }

func (t *transcript) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(t, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func keepsOut(t *testing.T, where, text string, secrets ...string) {
	t.Helper()
	if text == "" {
		t.Errorf("%s: there is nothing to search", where)
	}
	for i, s := range secrets {
		if strings.Contains(text, s) {
			t.Errorf("%s: secret %d is in it", where, i)
		}
	}
}

func save(t *testing.T, data []byte) string {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestANodeWithASecret(t *testing.T) {
	t.Parallel()
	key, log, traces := secret.New(), new(transcript), collect(t)
	n := startNode(t, node.Config{SecretFile: save(t, []byte(key.Reveal())), Log: log.logger(), TraceSample: 1,
		OTLP: strings.Replace(traces.url, "//", "//user:hunter2@", 1)})
	for _, options := range [][]nats.Option{nil, {nats.UserInfo(secret.BackendUser, key.AdminToken())}} {
		if _, err := nats.Connect(n.NATSURL(), append(options, nats.Timeout(time.Minute))...); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("without the password: %v", err)
		}
	}
	violations := make(chan error, 16)
	r := newRig(t, dial(t, n.NATSURL(), nats.UserInfo(secret.BackendUser, key.BackendPassword()),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err })), n)

	// A backend calls the API, and subscribes.
	frames, events := must(r.conn.SubscribeSync("tickmesh.state.m.*")), must(r.conn.SubscribeSync("tickmesh.event.m.*"))
	r.create("m", "relay", quick)
	seat := r.join("m", "ada")
	ada := r.connect(seat, loopback)
	r.echo(ada, "hello")
	must(frames.NextMsgWithContext(r.ctx))
	must(events.NextMsgWithContext(r.ctx))
	r.refused(r.request("match.get", `{"id": "none"}`), "not_found", "none")

	// It cannot drain or forge, by publishing or by having the node reply.
	for _, subject := range []string{api.NodeDrain, api.ClusterRebalance, api.StoreStatus, api.StoreChange, "tickmesh.state.m.main", "tickmesh.event.m.won",
		"tickmesh.outbox.m.won", "tickmesh.journal.0.zone.m.main", "tickmesh.node.n1"} {
		if err := errors.Join(r.conn.Publish(subject, []byte(`{"node": "n1"}`)),
			r.conn.PublishRequest("tickmesh.api.match.get", subject, []byte(`{"id": "m"}`))); err != nil {
			t.Fatal(err)
		}
		select {
		case err := <-violations:
			if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), strings.TrimPrefix(subject, "tickmesh.")) {
				t.Errorf("%s: %v", subject, err)
			}
		case <-r.ctx.Done():
			t.Fatalf("a backend published to %s", subject)
		}
	}
	r.echo(ada, "still here")
	r.end("m")
	if history := r.history("m"); len(history) != 3 {
		t.Errorf("the events are %+v", history)
	}

	for _, route := range []struct {
		path, authorization string
		want                int
	}{
		{"/healthz", "", 200}, {"/readyz", "", 200}, {"/metrics", "", 200},
		{"/debug/pprof/", "", 401}, {"/debug/pprof/heap", "", 401}, {"/debug/pprof/profile", "", 401}, {"/debug/pprof/trace", "", 401},
		{"/debug/pprof/heap", "Bearer " + key.BackendPassword(), 401},
		{"/debug/pprof/heap", "Bearer " + (*secret.Secret)(nil).AdminToken(), 401},
		{"/debug/pprof/heap", "Bearer " + key.AdminToken(), 200},
	} {
		if status, _ := r.http(route.path, route.authorization); status != route.want {
			t.Errorf("%s with %.12q: got %d, want %d", route.path, route.authorization, status, route.want)
		}
	}

	// Whoever has the secret can drain.
	r.conn = must(store.Connect(n.NATSURL(), key))
	defer r.conn.Close()
	r.await("the drain", func() bool {
		r.send(api.NodeDrain, `{"node": "n1"}`, nil) // once one has worked, nobody answers the next
		status, _ := r.http("/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	_, metrics := r.http("/metrics", "")
	r.await("traces", func() bool { return traces.find(func(t trace) bool { return t.named("match.join") != nil }) != nil })
	_ = n.Close()
	for where, text := range map[string]string{"log": log.String(), "traces": traces.raw.String(), "metrics": metrics, "URL": n.NATSURL()} {
		keepsOut(t, where, text, key.Reveal(), key.AdminToken(), key.BackendPassword(), "hunter2",
			string(seat.Token[100:200]), base64.StdEncoding.EncodeToString(seat.Token)[200:300])
	}
}

// outsideNATS runs a server that demands TLS and a user's JWT. It returns the files that a node needs.
func outsideNATS(t *testing.T) (url, credentials, ca, seed string) {
	operator, account, system, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	resolver := new(server.MemAccResolver)
	for _, pair := range []nkeys.KeyPair{account, system} {
		claims := jwt.NewAccountClaims(must(pair.PublicKey()))
		if pair == account {
			claims.Limits.DiskStorage, claims.Limits.Streams, claims.Limits.Consumer = jwt.NoLimit, jwt.NoLimit, jwt.NoLimit
		}
		if err := resolver.Store(claims.Subject, must(claims.Encode(operator))); err != nil {
			t.Fatal(err)
		}
	}
	trusted := must(jwt.DecodeOperatorClaims(must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator))))
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))

	s := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true,
		TrustedOperators: []*jwt.OperatorClaims{trusted}, AccountResolver: resolver, SystemAccount: must(system.PublicKey()),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}, TLSTimeout: 30, AuthTimeout: 30})
	credentials = save(t, must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed()))))
	return s.ClientURL(), credentials, save(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), string(must(user.Seed()))
}

func TestAnOutsideNATSWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	url, credentials, ca, seed := outsideNATS(t)
	if _, err := nats.Connect(url, nats.RootCAs(ca), nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) || !strings.HasPrefix(url, "tls://") {
		t.Fatalf("%s without credentials: %v", url, err)
	}
	log := new(transcript)
	n := startNode(t, node.Config{NATSURL: url, NATSCreds: credentials, NATSCA: ca, MaxStore: 64 << 20, Log: log.logger()})
	r := newRig(t, dial(t, url, nats.RootCAs(ca), nats.UserCredentials(credentials)), n)
	r.create("m", "relay", quick)
	r.echo(r.connect(r.join("m", "ada"), loopback), "hello")
	r.end("m")
	if events := r.history("m"); len(events) != 2 {
		t.Errorf("the events are %+v", events)
	}
	if err := n.Drain(r.ctx); err != nil {
		t.Error(err)
	}
	keepsOut(t, "log", log.String(), seed)
}
