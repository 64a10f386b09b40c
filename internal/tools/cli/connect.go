package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// clusterFlags reads the variables that serve does, so a command needs no flags in a node's container.
type clusterFlags struct {
	Server     string `group:"Cluster" placeholder:"URL" env:"TICKMESH_SERVER,TICKMESH_NATS_URL" help:"Its NATS, or several separated by commas (default: nats://127.0.0.1:4222)."`
	SecretFile string `group:"Cluster" placeholder:"FILE" env:"TICKMESH_SECRET_FILE" help:"Its secret."`
	NATSCreds  string `group:"Cluster" name:"nats-creds" placeholder:"FILE" env:"TICKMESH_NATS_CREDS" help:"The credentials file of an outside NATS."`
	NATSCA     string `group:"Cluster" name:"nats-ca" placeholder:"FILE" env:"TICKMESH_NATS_CA" help:"The authority that signed the certificate of the NATS, if no secret is given."`
	NATSCert   string `group:"Cluster" name:"nats-cert" placeholder:"FILE" env:"TICKMESH_NATS_CERT" help:"A client certificate for it."`
	NATSKey    string `group:"Cluster" name:"nats-key" placeholder:"FILE" env:"TICKMESH_NATS_KEY" help:"That certificate's key."`
}

// connect is only for commands, since it leaves a dial behind when it is cancelled.
func (f *clusterFlags) connect(ctx context.Context, e *env) (api.Client, error) {
	var s *secret.Secret
	if f.SecretFile != "" {
		var err error
		if s, err = secret.Load(f.SecretFile); err != nil {
			return api.Client{}, usage(err)
		}
	}
	if (f.NATSCert == "") != (f.NATSKey == "") {
		return api.Client{}, usage(errors.New("--nats-cert and --nats-key go together"))
	}
	access := store.Access{CredentialsFile: f.NATSCreds, CAFile: f.NATSCA, CertFile: f.NATSCert, KeyFile: f.NATSKey}
	var nc *nats.Conn
	dialed := make(chan error, 1)
	go func() {
		var err error
		nc, err = store.Connect(f.Server, s, access.Options()...)
		dialed <- err
	}()
	select {
	case <-ctx.Done():
		return api.Client{}, ctx.Err()
	case err := <-dialed:
		if errors.Is(err, nats.ErrNoServers) {
			err = fmt.Errorf("%w; start a node with `serve`, or say where one is with --server", err)
		}
		if err != nil {
			return api.Client{}, err
		}
	}
	nc.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		// NATS says so only here, and the request itself would wait for its timeout.
		if errors.Is(err, nats.ErrPermissionViolation) {
			rights := "a node's rights, such as --secret-file gives"
			if strings.Contains(err.Error(), `"tickmesh.deploy.`) {
				rights = "the credentials that `secret deployer` prints, or " + rights
			}
			e.abort(fmt.Errorf("%w; this command needs %s", err, rights))
		} else {
			e.say("NATS: %v", err)
		}
	})
	return api.Client{Conn: nc}, nil
}
