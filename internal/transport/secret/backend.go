package secret

import (
	"encoding/hex"
	"regexp"
	"strings"
)

// BackendNameRule says in words what ValidBackend accepts.
const BackendNameRule = "1 to 64 of a-z 0-9 _ -"

// A name becomes part of a folder's, so it has one case only.
var backendName = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

// ValidBackend reports whether a backend can have a name.
func ValidBackend(name string) bool { return backendName.MatchString(name) }

// Backend returns the NATS user and password of a backend, which say nothing about another's. The empty name
// gives BackendUser and BackendPassword.
func (s *Secret) Backend(name string) (user, password string) {
	if name == "" {
		return BackendUser, s.BackendPassword()
	}
	user = BackendUser + "." + name
	return user, hex.EncodeToString(s.derive("nats " + user))
}

// BackendOf returns the name of the backend that has a NATS user.
func BackendOf(user string) (name string, ok bool) {
	if user == BackendUser {
		return "", true
	}
	name, ok = strings.CutPrefix(user, BackendUser+".")
	return name, ok && ValidBackend(name)
}
