package node

import (
	"net"
	"net/url"

	"github.com/tickmesh/tickmesh/internal/storage/store"
)

// withTLS gives the embedded NATS the certificate of the HTTP port, and the addresses that lead to this node.
func (c Config) withTLS(s store.Config) (store.Config, error) {
	web, err := c.tls()
	if web != nil {
		s.Certificate = &web.Certificates[0]
	}
	public, _, _ := net.SplitHostPort(c.PublicAddr)
	s.Hosts = []string{c.Advertise, public}
	if u, err := url.Parse(c.PublicURL); err == nil {
		s.Hosts = append(s.Hosts, u.Hostname())
	}
	return s, err
}
