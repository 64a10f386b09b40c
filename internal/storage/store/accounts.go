package store

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// The embedded server has one account for the nodes, and one for each backend. A backend reaches only what its
// account imports, and whatever it names as a reply subject stays there. accounts.conf is for an outside NATS.
const (
	account    = "TICKMESH"
	systemUser = "system"
	// loginUser answers the server's questions about backends' passwords.
	loginUser       = "login"
	developmentUser = "development"
	// deployerAccount, with a deployer's name after it, is an account that reaches only the registry of games.
	deployerAccount = "DEPLOYER:"
)

// maxBackendMessage keeps what one message of a backend takes of a node's connection far below what NATS allows.
const maxBackendMessage = 1 << 20

var (
	sharedStreams  = []string{"tickmesh.state.>", "tickmesh.event.>", "tickmesh.ticket.>"}
	sharedServices = []string{"tickmesh.api.>", "$SRV.>", "$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO." + schema.EventStream}
	// gatedServices are reached only through the backend's gate.
	gatedServices = []string{consumerAPI + ">", ackPrefix + ">"}

	deployerServices    = []string{"tickmesh.deploy.>", "tickmesh.api.game.list"}
	deployerPermissions = jwt.Permissions{Pub: jwt.Permission{Allow: deployerServices}, Sub: jwt.Permission{Allow: []string{"_INBOX.>"}}}

	backendPermissions = jwt.Permissions{
		Pub: jwt.Permission{Allow: append([]string{
			consumerAPI + "*." + schema.EventStream, consumerAPI + "*." + schema.EventStream + ".>",
			consumerAPI + "*.*." + schema.EventStream + ".*", ackPrefix + ">",
		}, sharedServices...)},
		Sub: jwt.Permission{Allow: append([]string{"_INBOX.>"}, sharedStreams...)},
	}
)

const accountsConfig = `
accounts {
  TICKMESH {
    jetstream: enabled
    users: [%s]
    exports: [
      {stream: "tickmesh.state.>"}, {stream: "tickmesh.event.>"}, {stream: "tickmesh.ticket.>"}, {service: "tickmesh.api.>"},
      {service: "tickmesh.deploy.>"},
      {service: "$SRV.>", response_type: stream}
      {service: "$JS.API.>", response_type: stream}
      {service: "$JS.ACK.>", response_type: stream}
    ]
    # The server adds this by itself, but on a node without a store it would lose it at a reload.
    imports: [{service: {account: SYS, subject: "$JS.API.>"}, share: true}]
  }
  %q {users: [%s]}
  SYS {users: [%s], exports: [{service: "$JS.API.>"}]}
}
system_account: SYS
`

// configure gives the server its accounts and users.
func (b *backends) configure(o *server.Options, systemPassword string) error {
	public, _ := b.cfg.Secret.NodeKey()
	nodes := fmt.Sprintf("{nkey: %q}", public)
	if b.cfg.Secret.Development() {
		nodes, o.NoAuthUser = nodes+fmt.Sprintf(", {user: %q}", developmentUser), developmentUser
	}
	const insider = `{user: %q, password: %q, allowed_connection_types: ["IN_PROCESS"]}`
	login := b.local("LOGIN")
	err := o.ProcessConfigString(fmt.Sprintf(accountsConfig, nodes, login,
		fmt.Sprintf(insider, loginUser, b.password), fmt.Sprintf(insider, systemUser, systemPassword)))
	if err != nil {
		return err
	}
	o.AuthCallout = &server.AuthCallout{Account: login, AuthUsers: []string{public, systemUser, loginUser}}
	if o.NoAuthUser != "" {
		o.AuthCallout.AuthUsers = append(o.AuthCallout.AuthUsers, o.NoAuthUser)
	}
	if o.AuthCallout.Issuer, err = b.issuer.PublicKey(); err != nil {
		return err
	}
	// A reload removes the accounts that its options lack.
	var home *server.Account
	for _, a := range o.Accounts {
		if a.Name == account {
			home = a
		}
	}
	b.accountsMu.Lock()
	defer b.accountsMu.Unlock()
	for name := range b.accounts {
		a := server.NewAccount(name)
		o.Accounts, err = append(o.Accounts, a), errors.Join(err, b.connectAccount(a, home))
	}
	return err
}

// local names an account that no other node has clients in, so that no message in it goes to another node.
func (b *backends) local(name string) string { return name + "@" + b.cfg.Name }

// otherAccounts lets the server follow the subscriptions in other nodes' local accounts, which it does only
// with a resolver of a type that it does not know. So a consumer stops delivering to a backend that has gone.
type otherAccounts struct{ server.MemAccResolver }

// account returns the name of a backend's account, which it makes if need be.
func (b *backends) account(backend string) (string, error) { return b.register("BACKEND:" + backend) }

func (b *backends) register(name string) (string, error) {
	name = b.local(name)
	b.accountsMu.Lock()
	defer b.accountsMu.Unlock()
	if !b.accounts[name] && len(b.accounts) == maxBackends {
		return "", fmt.Errorf("%d backends have connected to this node, which is the limit", maxBackends)
	}
	b.accounts[name] = true
	home, err := b.server.LookupAccount(account)
	if err != nil {
		return "", err
	}
	a, made := b.server.LookupOrRegisterAccount(name)
	if made {
		err = b.connectAccount(a, home)
	}
	return name, err
}

// connectAccount gives a backend's account its imports from the nodes'.
func (b *backends) connectAccount(a, home *server.Account) error {
	var errs []error
	if strings.HasPrefix(a.Name, deployerAccount) {
		for _, subject := range deployerServices {
			errs = append(errs, a.AddServiceImport(home, subject, subject))
		}
		return errors.Join(errs...)
	}
	for _, subject := range sharedStreams {
		// An answer sent to such a reply subject would look like a frame, an event or a ticket's outcome.
		errs = append(errs, a.AddStreamImport(home, subject, ""), a.AddMapping(subject, "discarded."+subject))
	}
	for _, subject := range sharedServices {
		errs = append(errs, a.AddServiceImport(home, subject, subject))
	}
	for _, subject := range gatedServices {
		errs = append(errs, a.AddServiceImport(home, b.hidden+subject, subject))
	}
	return errors.Join(errs...)
}
