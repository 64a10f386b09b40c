package store

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestTheAccountsLoadAsTheDocsSay(t *testing.T) {
	dir, page := t.TempDir(), string(must(os.ReadFile("../../../docs/concepts/security.md")))
	for _, name := range []string{"NODE", "BACKEND", "ADMIN", "DEPLOYER"} {
		t.Setenv(name+"_PASSWORD", "hunter2")
	}
	loads := func(config string, want ...string) {
		t.Helper()
		ok(t, os.WriteFile(filepath.Join(dir, "nats.conf"), []byte(config), 0o600))
		o, err := server.ProcessConfigFile(filepath.Join(dir, "nats.conf"))
		ok(t, err)
		var users []string
		for _, u := range o.Users {
			users = append(users, u.Account.Name+" "+u.Username)
		}
		if slices.Sort(users); !slices.Equal(users, want) {
			t.Errorf("the users are %q, and should be %q", users, want)
		}
	}
	users := regexp.MustCompile("(?m)^NODE_USERS: [^`]*").FindString(page)
	deployers := regexp.MustCompile("(?m)^DEPLOYER_USERS: [^`]*").FindString(page)
	accounts := must(os.ReadFile("accounts.conf"))
	loads(users+string(accounts), "BACKEND backend", "SYS admin", "TICKMESH node")
	loads(users+deployers+string(accounts)+string(must(os.ReadFile("deployers.conf"))), "BACKEND backend", "DEPLOYER ci", "SYS admin", "TICKMESH node")

	// The variables of 0.1.0 are enough.
	for name, user := range map[string]string{"NODE": "node", "BACKEND": "backend", "SYSTEM": "admin"} {
		t.Setenv(name+"_USERS", "[{user: "+user+", password: hunter2}]")
	}
	ok(t, os.WriteFile(filepath.Join(dir, "accounts.conf"), accounts, 0o600))
	loads("include accounts.conf\n", "BACKEND backend", "SYS admin", "TICKMESH node")
}
