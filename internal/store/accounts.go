package store

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/tickmesh/tickmesh/internal/secret"
)

const (
	account    = "TICKMESH"
	systemUser = "system"
)

//go:embed accounts.conf
var accounts string

const backendPermissions = `{
  publish: ["tickmesh.api.>", "$SRV.>", "$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.TICKMESH_EVENTS",
            "$JS.API.CONSUMER.*.TICKMESH_EVENTS", "$JS.API.CONSUMER.*.TICKMESH_EVENTS.>",
            "$JS.API.CONSUMER.*.*.TICKMESH_EVENTS.*", "$JS.ACK.>"]
  subscribe: ["tickmesh.state.>", "tickmesh.event.>", "_INBOX.>"]
}`

// accountsConfig is the server's accounts and users, in its own configuration language.
func accountsConfig(s *secret.Secret, systemPassword string) string {
	public, _ := s.NodeKey()
	nodes, anonymous := fmt.Sprintf("{nkey: %q}", public), ""
	if s.Development() {
		nodes, anonymous = nodes+", {user: development}", "no_auth_user: development\n"
	}
	return strings.NewReplacer(
		"$NODE_USERS", "["+nodes+"]",
		"$BACKEND_USERS", fmt.Sprintf("[{user: %q, password: %q, permissions: %s}]", secret.BackendUser, s.BackendPassword(), backendPermissions),
		"$SYSTEM_USERS", fmt.Sprintf(`[{user: %q, password: %q, allowed_connection_types: ["IN_PROCESS"]}]`, systemUser, systemPassword),
	).Replace(accounts) + anonymous
}
