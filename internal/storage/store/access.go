package store

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

// Access is what an outside NATS asks for, beyond a user and password or a token in its URL.
type Access struct {
	CredentialsFile   string // a user's JWT and seed
	CAFile            string
	CertFile, KeyFile string
}

// Check reads the files as a connection would. Its error begins with the name of the setting.
func (a Access) Check() error {
	if a.CredentialsFile != "" {
		if _, _, err := a.credentials(); err != nil {
			return fmt.Errorf("nats-creds: %w", err)
		}
	}
	if a.CAFile != "" {
		if _, err := a.authorities(); err != nil {
			return fmt.Errorf("nats-ca: %w", err)
		}
	}
	if a.CertFile != "" {
		if _, err := text.ReadKeyPair(a.CertFile, a.KeyFile); err != nil {
			return fmt.Errorf("nats-cert: %w", err)
		}
	}
	return nil
}

// Options turns a into options for Connect. The files are read for each connection, so they can be renewed.
func (a Access) Options() (options []nats.Option) {
	if a.CredentialsFile != "" {
		options = append(options, nats.UserJWT(a.user, a.sign))
	}
	var certificate nats.TLSCertHandler
	var authorities nats.RootCAsHandler
	if a.CertFile != "" || a.KeyFile != "" {
		certificate = func() (tls.Certificate, error) { return text.ReadKeyPair(a.CertFile, a.KeyFile) }
	}
	if a.CAFile != "" {
		authorities = a.authorities
	}
	if certificate != nil || authorities != nil {
		options = append(options, nats.ClientTLSConfig(certificate, authorities))
	}
	return options
}

// tls is what Options give the client library, for a connection that makes its own handshake.
func (a Access) tls() (c *tls.Config, err error) {
	c = &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CertFile != "" || a.KeyFile != "" {
		c.Certificates = make([]tls.Certificate, 1)
		c.Certificates[0], err = text.ReadKeyPair(a.CertFile, a.KeyFile)
	}
	if a.CAFile != "" && err == nil {
		c.RootCAs, err = a.authorities()
	}
	return c, err
}

func (a Access) credentials() (user string, key nkeys.KeyPair, err error) {
	content, err := text.ReadKeys(a.CredentialsFile)
	if err != nil {
		return "", nil, err
	}
	if key, err = nkeys.ParseDecoratedNKey(content); err != nil {
		return "", nil, fmt.Errorf("%s is not a NATS credentials file: %w", a.CredentialsFile, err)
	}
	user, err = nkeys.ParseDecoratedJWT(content)
	return user, key, err
}

func (a Access) user() (string, error) {
	user, _, err := a.credentials()
	return user, err
}

func (a Access) sign(nonce []byte) ([]byte, error) {
	_, key, err := a.credentials()
	if err != nil {
		return nil, err
	}
	return key.Sign(nonce)
}

func (a Access) authorities() (*x509.CertPool, error) {
	content, err := text.ReadKeys(a.CAFile)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(content) {
		err = fmt.Errorf("%s holds no PEM certificate", a.CAFile)
	}
	return pool, err
}
