package secret

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net/netip"
	"regexp"
	"time"
)

// ServerName is the name in every node's certificate. Nodes and commands ask for it, as nodes move between addresses.
const ServerName = "tickmesh"

const maxHostName = 253

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// Certificates last as long as the secret does, so a wrong clock cannot split a cluster.
var (
	notBefore = time.Unix(0, 0)
	notAfter  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
)

// CA returns the cluster's certificate authority as PEM. It is public, and the same on every node.
func (s *Secret) CA() []byte {
	ca, _ := s.authority()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})
}

// Certificate returns a fresh certificate of the cluster's authority, for ServerName and for some host names
// or IP addresses. It leaves out those that no certificate can hold.
func (s *Secret) Certificate(hosts ...string) tls.Certificate {
	ca, caKey := s.authority()
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	key := ed25519.NewKeyFromSeed(seed)
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "tickmesh node"},
		DNSNames:    []string{ServerName},
		NotBefore:   notBefore,
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip.AsSlice())
		} else if len(host) <= maxHostName && hostName.MatchString(host) {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey))}, PrivateKey: key}
}

// MutualTLS returns a configuration for either end of a connection between holders of the secret,
// with a fresh certificate.
func (s *Secret) MutualTLS() *tls.Config {
	ca, _ := s.authority()
	pool := x509.NewCertPool()
	pool.AddCert(ca)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		ServerName:   ServerName,
		Certificates: []tls.Certificate{s.Certificate()},
		RootCAs:      pool,
		ClientCAs:    pool,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}

func (s *Secret) authority() (*x509.Certificate, ed25519.PrivateKey) {
	key := ed25519.NewKeyFromSeed(s.derive("certificate authority"))
	ca := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "tickmesh cluster"},
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)))), key
}
