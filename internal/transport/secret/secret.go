// Package secret holds a cluster's one secret, and derives every key, credential and certificate from it.
package secret

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a secret and its file.
const (
	MinLength    = 32
	MaxFileBytes = 4096
)

// BackendUser is the NATS user that goes with BackendPassword.
const BackendUser = "backend"

const (
	development = "the development secret, which is public"
	redacted    = "[secret]"
)

// Secret is a cluster's secret. A nil *Secret is the development secret, which is public and only for loopback.
type Secret struct {
	// A function, because fmt prints unexported fields without asking their methods.
	text func() string
}

// New makes a random secret of 256 bits.
func New() *Secret {
	var b [32]byte
	rand.Read(b[:])
	text := hex.EncodeToString(b[:])
	return &Secret{func() string { return text }}
}

// Load reads a secret from a file.
func Load(file string) (*Secret, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("secret file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("secret file: %w", err)
	}
	s, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("secret file %s: %w; `tickmesh secret` makes one", file, err)
	}
	return s, nil
}

// Parse reads one word of printable ASCII, in UTF-8 or UTF-16, with any blank space around it.
// Its errors never quote the input.
func Parse(data []byte) (*Secret, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("larger than %d bytes", MaxFileBytes)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("not text: %w", err)
	}
	text, exact := strings.CutPrefix(strings.TrimSpace(string(data)), exactly)
	switch {
	case text == "":
		return nil, errors.New("empty")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("must hold one word of printable ASCII and nothing else")
	case len(text) < MinLength:
		return nil, fmt.Errorf("shorter than %d characters", MinLength)
	}
	if err := checkWrapping(text); err != nil && !exact {
		return nil, err
	}
	return &Secret{func() string { return text }}, nil
}

// Development reports whether this is the public development secret.
func (s *Secret) Development() bool { return s == nil || s.text == nil }

// Reveal returns the secret as it is saved in a file.
func (s *Secret) Reveal() string {
	if checkWrapping(s.word()) != nil {
		return exactly + s.word()
	}
	return s.word()
}

// word is what every key is derived from.
func (s *Secret) word() string {
	if s.Development() {
		return development
	}
	return s.text()
}

// Format hides the secret from every verb of fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides the secret from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// TokenKey seals connect tokens.
func (s *Secret) TokenKey() [32]byte { return [32]byte(s.derive("connect tokens")) }

// GossipKey encrypts gossip.
func (s *Secret) GossipKey() []byte { return s.derive("gossip") }

// AdminToken is the bearer token of the admin routes.
func (s *Secret) AdminToken() string { return hex.EncodeToString(s.derive("admin routes")) }

// BackendPassword is BackendUser's NATS password. It says nothing about the other keys.
func (s *Secret) BackendPassword() string { return hex.EncodeToString(s.derive("nats backend")) }

// NodeKey is the NATS identity of nodes and commands: its public key, and the signer of the server's challenge.
// Unlike a password, it never crosses the network.
func (s *Secret) NodeKey() (public string, sign func(nonce []byte) ([]byte, error)) {
	pair := must(nkeys.FromRawSeed(nkeys.PrefixByteUser, s.derive("nats node")))
	return must(pair.PublicKey()), pair.Sign
}

// derive must never change for a purpose, or nodes of two releases could not meet.
func (s *Secret) derive(purpose string) []byte {
	return must(hkdf.Key(sha256.New, []byte(s.word()), []byte("tickmesh 1"), purpose, 32))
}

// must is for calls whose arguments have a fixed shape, so that no input can make them fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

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

// exactly, before a secret, says that every character of the next word belongs to it.
const exactly = "exactly "

// wrappings are what comes along when a secret is copied out of a script, a document or another file. Taking
// one off would change the keys of a cluster that has run with it, so they are refused.
var wrappings = []struct {
	what    string
	pattern *regexp.Regexp
}{
	{"quotes", regexp.MustCompile("^(\".*\"|'.*'|`.*`)$")},
	{"a name before it", regexp.MustCompile(`(?i)^[{"']*[\w-]*(secret|key|token)[\w-]*["']?[=:].{32,}$`)},
	{"a backend's user before it", regexp.MustCompile(`^` + BackendUser + `\b[^:]*:.{32,}$`)},
	{"punctuation or an escape beside it", regexp.MustCompile(`(?i)^(\W+[0-9a-f]{64}(\W|\\[rn])*|[0-9a-f]{64}(\W|\\[rn])+)$`)},
}

func checkWrapping(word string) error {
	for _, w := range wrappings {
		if w.pattern.MatchString(word) {
			return fmt.Errorf("the secret has %s, which would make it another secret. Remove that; or, if the cluster has run "+
				"with this very file, keep its keys by writing %q at the start of the line", w.what, exactly)
		}
	}
	return nil
}

const deployerPrefix = "deployer."

// Deployer returns the NATS user and password of a build pipeline. Its name follows the BackendNameRule.
func (s *Secret) Deployer(name string) (user, password string) {
	user = deployerPrefix + name
	return user, hex.EncodeToString(s.derive("nats " + user))
}

// DeployerOf returns the name of the deployer that has a NATS user.
func DeployerOf(user string) (name string, ok bool) {
	name, ok = strings.CutPrefix(user, deployerPrefix)
	return name, ok && ValidBackend(name)
}
