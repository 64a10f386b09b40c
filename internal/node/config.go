package node

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/transport/origin"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// Config is a node's settings. Each field is the flag of `tickmesh serve` with the same name, which
// docs/reference/settings.md describes. Start from Defaults: in the zero value every port is a free one.
type Config struct {
	Name   string // default: the host's
	Data   string
	Zone   string // the failure domain
	Region string

	Bind       string
	Advertise  string // the IP at which other nodes reach this one, where Bind is 0.0.0.0 or ::
	PublicAddr string
	UDPPort    int
	HTTPPort   int
	GossipPort int
	NATSPort   int
	RoutePort  int
	STUN       []string // HOST:PORT, for the mesh; default: this node's UDP address

	PublicURL string
	TLSCert   string
	TLSKey    string
	Origins   []string

	Join   []string
	Expect int

	NATSURL   string
	NATSCreds string
	NATSCA    string
	NATSCert  string
	NATSKey   string

	SecretFile string

	Game       []string // modules' files, to push at the start
	GamePublic bool     // players may fetch them
	// ClientModule lists modules' files, each for the players of the compiled-in game whose name and version it has.
	ClientModule []string

	Retention    time.Duration
	MaxStore     int64 // bytes
	Cores        int   // default: GOMAXPROCS
	MaxMatches   int
	MaxPeers     int
	DrainTimeout time.Duration

	OTLP        string
	TraceSample float64
	JaegerURL   string

	Log *slog.Logger // default: slog.Default

	ownProcess bool
	throwaway  bool
}

// InOwnProcess says that the process does nothing else, so that all of its CPU is the node's.
func (c Config) InOwnProcess() Config {
	c.ownProcess = true
	return c
}

// Throwaway says that a node is of a cluster that is made up for one run, on ports that no other cluster knows.
func Throwaway(c Config) Config {
	c.throwaway = true
	return c
}

// Defaults returns the settings of `tickmesh serve` without flags.
func Defaults() Config {
	return Config{
		Data: "tickmesh-data", Bind: "127.0.0.1", Expect: 1, TraceSample: 0.01,
		UDPPort: 7450, HTTPPort: 7451, GossipPort: 7946, NATSPort: 4222, RoutePort: 6222,
		Retention: journal.DefaultRetention, MaxStore: journal.DefaultMaxBytes,
		MaxMatches: 2000, MaxPeers: 4000, DrainTimeout: 10 * time.Minute,
	}
}

// Resolve fills in what is unset, but for the ports and TraceSample, where zero has a meaning. Its
// error names the setting that is wrong.
func (c Config) Resolve() (Config, error) {
	d := Defaults()
	if c.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return c, fmt.Errorf("name: give one, since the host's is unknown: %w", err)
		}
		c.Name, _, _ = strings.Cut(host, ".")
	}
	c.Data, c.Bind, c.Expect = cmp.Or(c.Data, d.Data), cmp.Or(c.Bind, d.Bind), cmp.Or(c.Expect, d.Expect)
	c.Retention, c.MaxStore = cmp.Or(c.Retention, d.Retention), cmp.Or(c.MaxStore, d.MaxStore)
	c.MaxMatches, c.MaxPeers = cmp.Or(c.MaxMatches, d.MaxMatches), cmp.Or(c.MaxPeers, d.MaxPeers)
	c.DrainTimeout, c.Log = cmp.Or(c.DrainTimeout, d.DrainTimeout), cmp.Or(c.Log, slog.Default())
	c.Bind, c.Advertise = plainIP(c.Bind), plainIP(c.Advertise)
	data, err := text.Path(c.Data)
	if err != nil {
		return c, fmt.Errorf("data: %w", err)
	}
	c.Data = data
	return c, cmp.Or(protocol.CheckID("name", c.Name), c.checkLocation(), c.checkNumbers(), c.checkAddresses(), c.checkStore(), c.checkWeb(), c.checkSTUN())
}

func (c Config) checkLocation() error {
	return cmp.Or(membership.CheckLocation("zone", c.Zone), membership.CheckLocation("region", c.Region))
}

func (c Config) checkNumbers() error {
	for name, port := range map[string]int{"udp-port": c.UDPPort, "http-port": c.HTTPPort, "gossip-port": c.GossipPort,
		"nats-port": c.NATSPort, "route-port": c.RoutePort} {
		if port < 0 || port > 65535 {
			return fmt.Errorf("%s: %d is not from 0 to 65535", name, port)
		}
	}
	switch {
	case !(c.TraceSample >= 0 && c.TraceSample <= 1):
		return fmt.Errorf("trace-sample: %v is not from 0 to 1", c.TraceSample)
	case c.MaxMatches < 0:
		return errors.New("max-matches: it cannot be negative")
	case c.Cores < 0:
		return errors.New("cores: it cannot be negative")
	case c.MaxPeers < 0:
		return errors.New("max-peers: it cannot be negative")
	case c.DrainTimeout < 0:
		return errors.New("drain-timeout: it cannot be negative")
	}
	return nil
}

func (c Config) checkStore() error {
	switch {
	case c.Expect != 1 && c.Expect != 3:
		return fmt.Errorf("expect: %d is neither 1 nor 3; two nodes survive no failure, and further nodes join a store of three", c.Expect)
	case c.Expect > 1 && c.NATSURL != "":
		return errors.New("expect: it counts the nodes of the embedded store, and with nats-url there is none")
	case c.NATSURL == "" && c.NATSCreds+c.NATSCA+c.NATSCert+c.NATSKey != "":
		return errors.New("nats-url: it is missing, and nats-creds, nats-ca, nats-cert and nats-key are only for it")
	case (c.NATSCert == "") != (c.NATSKey == ""):
		return errors.New("nats-cert: it and nats-key go together")
	case c.Retention < journal.MinRetention:
		return fmt.Errorf("retention: %v is under %v", c.Retention, journal.MinRetention)
	case c.MaxStore < journal.MinBytes:
		return fmt.Errorf("max-store: %d bytes is under %d", c.MaxStore, journal.MinBytes)
	}
	return nil
}

// secret loads the cluster's secret. Without a file it is nil, the development secret.
func (c Config) secret() (*secret.Secret, error) {
	if c.SecretFile == "" {
		return nil, nil
	}
	s, err := secret.Load(c.SecretFile)
	if err != nil {
		return nil, fmt.Errorf("secret-file: %w", err)
	}
	return s, nil
}

// maxURL keeps a heartbeat, and a notice of spare tokens, small.
const maxURL = 200

func (c Config) checkWeb() error {
	for name, address := range map[string]string{"public-url": c.PublicURL, "jaeger-url": c.JaegerURL} {
		u, err := url.Parse(address)
		if address != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil ||
			strings.ContainsAny(address, "?#") || len(address) > maxURL) {
			return fmt.Errorf("%s: it is not a URL such as https://host.example.com, with no user or query, of at most %d bytes", name, maxURL)
		}
	}
	if u, err := url.Parse(c.PublicURL); c.PublicURL != "" && err == nil {
		if err := cmp.Or(checkHost(u.Hostname()), checkPort(cmp.Or(u.Port(), "443"))); err != nil {
			return fmt.Errorf("public-url: no browser can reach it: %w", err)
		}
	}
	if u, err := url.Parse(c.OTLP); c.OTLP != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("otlp: it is not a URL such as http://127.0.0.1:4318")
	}
	if err := origin.Check(c.Origins); err != nil {
		return fmt.Errorf("origins: %w", err)
	}
	_, err := c.tls()
	return err
}

// tls returns nil for a node that speaks plain HTTP.
func (c Config) tls() (*tls.Config, error) {
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return nil, errors.New("tls-cert: it and tls-key go together")
	}
	if c.TLSCert == "" {
		return nil, nil
	}
	pair, err := text.ReadKeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("tls-cert: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

func (c Config) checkSTUN() error {
	if len(c.STUN) > rendezvous.MaxSTUN {
		return fmt.Errorf("stun: %d servers are over the limit of %d", len(c.STUN), rendezvous.MaxSTUN)
	}
	for _, server := range c.STUN {
		if len(server) > 128 {
			return fmt.Errorf("stun: %.140q is not HOST:PORT, of at most 128 bytes", server)
		}
		if err := checkHostPort(server); err != nil {
			return fmt.Errorf("stun: %q is not HOST:PORT: %w", server, err)
		}
	}
	return nil
}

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
