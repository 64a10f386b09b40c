package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

type secretCmd struct {
	New      newSecretCmd `cmd:"" default:"withargs" help:"Make a secret. This is what plain 'secret' does."`
	Backend  backendCmd   `cmd:"" help:"Print the NATS user and password of a backend."`
	Deployer deployerCmd  `cmd:"" help:"Print the NATS user and password of a build pipeline, which may push games."`
	Admin    adminCmd     `cmd:"" help:"Print the bearer token of the admin routes."`
	CA       caCmd        `cmd:"" name:"ca" help:"Print the cluster's certificate authority, which is public."`
}

func (*secretCmd) Help() string {
	return `Every node of a cluster has the same secret. A backend needs only what 'secret backend' and 'secret ca' print.

Examples:

  tickmesh secret --out secret
  tickmesh secret backend --secret-file secret --name billing --json
  tickmesh secret ca --secret-file secret > ca.pem
  tickmesh secret admin --secret-file secret`
}

type newSecretCmd struct {
	Out string `short:"o" placeholder:"FILE" help:"Write it to a new file that only you can read, and not to standard output."`
	jsonFlag
}

func (c *newSecretCmd) Run(e *env) error {
	text := secret.New().Reveal()
	if c.Out == "" {
		return e.result(c.jsonFlag, map[string]string{"secret": text}, func(p *page) { p.row(text) })
	}
	f, err := os.OpenFile(c.Out, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return usage(fmt.Errorf("%s exists, and a cluster may depend on it; remove it first, or name another file", c.Out))
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, text)
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return e.result(c.jsonFlag, map[string]string{"file": c.Out}, func(*page) {})
}

// derivedFlags has no fallback to the development secret, whose credentials would fit no real cluster.
type derivedFlags struct {
	SecretFile string `required:"" placeholder:"FILE" env:"TICKMESH_SECRET_FILE" help:"The cluster's secret."`
	jsonFlag
}

func (f derivedFlags) print(e *env, derive func(*secret.Secret) (document map[string]string, text string)) error {
	s, err := secret.Load(f.SecretFile)
	if err != nil {
		return usage(err)
	}
	document, text := derive(s)
	if f.JSON {
		return e.encode(document, "  ")
	}
	return e.write([]byte(text))
}

type backendCmd struct {
	Name *string `placeholder:"NAME" help:"Gives the backend replies and consumers of its own, which no other can reach."`
	derivedFlags
}

func (*backendCmd) Help() string {
	return "The form is USER:PASSWORD, as in nats://USER:PASSWORD@HOST:4222. A backend also needs what 'secret ca' prints, unless the nodes have --tls-cert. " +
		"They are for the embedded NATS; an outside one has users of its own."
}

func (c *backendCmd) Run(e *env) error {
	name := ""
	if c.Name != nil {
		name = *c.Name
		if !secret.ValidBackend(name) {
			return usage(fmt.Errorf("--name: %.80q is not %s", name, secret.BackendNameRule))
		}
	}
	return c.print(e, func(s *secret.Secret) (map[string]string, string) {
		user, password := s.Backend(name)
		return map[string]string{"user": user, "password": password}, user + ":" + password + "\n"
	})
}

type deployerCmd struct {
	Name string `default:"ci" help:"Gives the pipeline a password of its own."`
	derivedFlags
}

func (*deployerCmd) Help() string {
	return "A deployer may push, list and remove games, and nothing else. The form is as for a backend, and so is the need for what 'secret ca' prints."
}

func (c *deployerCmd) Run(e *env) error {
	if !secret.ValidBackend(c.Name) {
		return usage(fmt.Errorf("--name: %.80q is not %s", c.Name, secret.BackendNameRule))
	}
	return c.print(e, func(s *secret.Secret) (map[string]string, string) {
		user, password := s.Deployer(c.Name)
		return map[string]string{"user": user, "password": password}, user + ":" + password + "\n"
	})
}

type adminCmd struct{ derivedFlags }

func (c *adminCmd) Run(e *env) error {
	return c.print(e, func(s *secret.Secret) (map[string]string, string) {
		return map[string]string{"token": s.AdminToken()}, s.AdminToken() + "\n"
	})
}

type caCmd struct{ derivedFlags }

func (c *caCmd) Run(e *env) error {
	return c.print(e, func(s *secret.Secret) (map[string]string, string) {
		return map[string]string{"ca": string(s.CA())}, string(s.CA())
	})
}
