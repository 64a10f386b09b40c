package store

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

const (
	// maxBackends is how many names a node keeps an account for.
	maxBackends = 256
	// gateUser, with a backend's name after it, is that backend's gate.
	gateUser = "gate:"
)

var errLogin = errors.New("the user or the password is wrong")

// backends lets backends into the embedded server, through NATS's auth callout. Their passwords are derived
// from their names, so no node needs a list of them.
type backends struct {
	cfg      Config
	issuer   nkeys.KeyPair
	password string // of the login user and the gates
	// hidden is the prefix under which a backend's account imports what only its gate may use. It is secret,
	// as the backend could otherwise have an answer sent there.
	hidden string

	server *server.Server
	dial   func(...nats.Option) (*nats.Conn, error)
	// grown is set once the store has a single node's streams for good, or needs none.
	grown atomic.Bool

	accountsMu sync.Mutex
	accounts   map[string]bool

	gatesMu sync.Mutex // held while a gate logs in
	gates   map[string]bool
}

func newBackends(cfg Config) (*backends, error) {
	issuer, err := nkeys.CreateAccount()
	return &backends{cfg: cfg, issuer: issuer, password: rand.Text(), hidden: rand.Text() + ".",
		accounts: map[string]bool{}, gates: map[string]bool{}}, err
}

// serve answers logins until its connection is closed.
func (b *backends) serve(ctx context.Context, s *server.Server, dial func(...nats.Option) (*nats.Conn, error)) error {
	b.server, b.dial = s, dial
	nc, err := dial(append(inProcess(s), nats.UserInfo(loginUser, b.password))...)
	if err != nil {
		return err
	}
	// One login may wait for another, its gate's. Each has a connection waiting for it, which bounds their number.
	if _, err = nc.Subscribe(server.AuthCalloutSubject, func(m *nats.Msg) { go b.answer(ctx, m) }); err != nil {
		return err
	}
	return nc.Flush()
}

func (b *backends) answer(ctx context.Context, m *nats.Msg) {
	request, err := jwt.DecodeAuthorizationRequestClaims(string(m.Data))
	if err != nil {
		_ = m.Respond(nil) // which is a refusal
		return
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID
	user := jwt.NewUserClaims(request.UserNkey)
	if err = b.admit(ctx, request.ConnectOptions, user); err == nil {
		response.Jwt, err = user.Encode(b.issuer)
	}
	if err != nil {
		response.Error = err.Error()
		if !errors.Is(err, errLogin) && ctx.Err() == nil {
			b.cfg.Log.Warn("a backend was refused", "user", user.Name, "err", err)
		}
	}
	signed, _ := response.Encode(b.issuer) // nothing is a refusal too
	_ = m.Respond([]byte(signed))
}

// admit checks a login, and fills in the user's account and rights.
func (b *backends) admit(ctx context.Context, login jwt.ConnectOptions, user *jwt.UserClaims) (err error) {
	has := func(password string) bool {
		return subtle.ConstantTimeCompare([]byte(login.Password), []byte(password)) == 1
	}
	user.Name = login.Username
	if name, ok := strings.CutPrefix(login.Username, gateUser); ok && has(b.password) {
		user.Audience, err = b.account(name)
		return err
	}
	if name, ok := secret.DeployerOf(login.Username); ok {
		if _, password := b.cfg.Secret.Deployer(name); !has(password) {
			return errLogin
		}
		user.Permissions, user.NatsLimits.Payload = deployerPermissions, maxBackendMessage
		user.Audience, err = b.register(deployerAccount + name)
		return err
	}
	name, ok := secret.BackendOf(login.Username)
	if _, password := b.cfg.Secret.Backend(name); !ok || !has(password) {
		return errLogin
	}
	user.Permissions, user.NatsLimits.Payload = backendPermissions, maxBackendMessage
	if user.Audience, err = b.account(name); err != nil {
		return err
	}
	return b.openGate(ctx, name)
}

// openGate starts a backend's gate in that backend's account, unless it is running.
func (b *backends) openGate(ctx context.Context, name string) error {
	b.gatesMu.Lock()
	defer b.gatesMu.Unlock()
	if b.gates[name] {
		return nil
	}
	pipe := &pipeDialer{server: b.server}
	nc, err := b.dial(append(inProcess(b.server), nats.InProcessServer(pipe),
		nats.UserInfo(gateUser+name, b.password), nats.CustomInboxPrefix("gate"))...)
	if err != nil {
		return err
	}
	g := &pullGate{gate: newGate(ctx, nc, b.hidden, name), pipe: pipe, grown: &b.grown}
	if err := g.serve(); err != nil {
		nc.Close()
		return err
	}
	b.gates[name] = true
	return nil
}
