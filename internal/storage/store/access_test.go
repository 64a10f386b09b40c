package store

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
)

// presented returns what a connection would show and trust, given one file with everything in it.
func presented(t *testing.T, content string) (string, error) {
	file := filepath.Join(t.TempDir(), "keys")
	ok(t, os.WriteFile(file, []byte(content), 0o600))
	var o nats.Options
	for _, option := range (Access{file, file, file, file}).Options() {
		if err := option(&o); err != nil {
			return "", err
		}
	}
	trusted := must(o.RootCAsCB())
	certificate := must(o.TLSCertCB())
	_, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: trusted})
	return fmt.Sprintf("%s %x %x", must(o.UserJWT()), must(o.SignatureCB([]byte("nonce"))), certificate.Certificate), err
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	dir, user := t.TempDir(), must(nkeys.CreateUser())
	loopbackTLS(t, dir)
	keys := string(must(os.ReadFile(filepath.Join(dir, "tls.pem"))))
	credentials := string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(must(nkeys.CreateAccount()))), must(user.Seed()))))
	clean := credentials + keys
	want := must(presented(t, clean))
	for name, content := range map[string]string{
		"a byte-order mark": "\uFEFF" + clean,
		"UTF-16":            must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"spaces":            strings.ReplaceAll(clean, "\n", " \n  "),
		"the largest":       clean + strings.Repeat("\n", 1<<20-len(clean)),
	} {
		if got, err := presented(t, content); err != nil || got != want {
			t.Errorf("%s: the same is %t, %v", name, got == want, err)
		}
	}
	for cause, content := range map[string]string{
		"keys is not a NATS credentials file":  keys,
		"failed to find":                       credentials,
		"keys: larger than the limit of 1 MiB": strings.Repeat("\n", 1<<20+1),
	} {
		if _, err := presented(t, content); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
