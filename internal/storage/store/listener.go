package store

import (
	"crypto/tls"
	"net"
	"net/netip"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// requiresTLS reports whether the embedded server's port for backends and commands is beyond loopback.
func (c Config) requiresTLS() bool {
	ip, err := netip.ParseAddr(c.Bind)
	return err != nil || !ip.IsLoopback()
}

func (c Config) scheme() string {
	if c.requiresTLS() {
		return "tls://"
	}
	return "nats://"
}

// secure sets up TLS on that port.
func (c Config) secure(o *server.Options) {
	if c.Secret.Development() {
		return
	}
	o.AllowNonTLS, o.TLSTimeout = !c.requiresTLS(), 5
	o.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.certificate}
}

// certificate is the operator's if that is for the name that the client asks for. Otherwise it is the cluster's
// own, for whichever name or address has led the client here: only holders of the secret can make one.
func (c Config) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name, own := hello.ServerName, c.Certificate
	// A client that connects to an IP address sends no name.
	if own != nil && name != secret.ServerName && (own.Leaf.VerifyHostname(name) == nil || name == "" && len(own.Leaf.IPAddresses) > 0) {
		return own, nil
	}
	local, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
	return new(c.Secret.Certificate(append([]string{name, local, "localhost"}, c.Hosts...)...)), nil
}
