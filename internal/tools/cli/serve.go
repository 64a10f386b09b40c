package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/storage/store"
	"github.com/tickmesh/tickmesh/internal/tools/demo"
)

type serveCmd struct {
	Config string `placeholder:"FILE" help:"A TOML file of settings."`
	Check  bool   `help:"Validate the settings, print them and exit."`
	jsonFlag

	Name       string `group:"Node" placeholder:"NAME" help:"Unique in the cluster (default: the host's)."`
	SecretFile string `group:"Node" placeholder:"FILE" help:"The cluster's secret. A node beyond loopback needs one."`
	Zone       string `group:"Node" placeholder:"NAME" help:"The node's failure domain, such as its availability zone or rack. It is not a zone of a match."`
	Region     string `group:"Node" placeholder:"NAME" help:"The node's region, which a match can ask for."`

	Game         files `group:"Node" placeholder:"FILE" help:"A game's module, to push at the start unless the cluster has had it. Separate several by commas."`
	GamePublic   bool  `group:"Node" help:"Let players fetch those modules, and predict with them."`
	ClientModule files `group:"Node" placeholder:"FILE" help:"A module that the players of a compiled-in game fetch, and predict with. Separate several by commas."`

	Cores        int           `group:"Node" placeholder:"N" help:"The cores that the node counts on when it admits matches (default: all that it may use)."`
	MaxMatches   int           `group:"Node" default:"${max_matches}" help:"Matches past which the node refuses new ones."`
	MaxPeers     int           `group:"Node" default:"${max_peers}" help:"Connections past which the node refuses players."`
	DrainTimeout time.Duration `group:"Node" default:"${drain_timeout}" help:"How long a drain waits for matches that no other node can take."`

	Bind       string   `group:"Network" default:"${bind}" help:"The IP address of every listener."`
	Advertise  string   `group:"Network" placeholder:"IP" help:"Where other nodes reach this one, if not at --bind."`
	PublicAddr string   `group:"Network" placeholder:"HOST:PORT" help:"The UDP address in tokens, for a node behind NAT or a proxy."`
	Join       []string `group:"Network" placeholder:"HOST[:PORT]" help:"Gossip seeds, tried until one answers. They may include this node."`
	STUN       []string `group:"Network" name:"stun" placeholder:"HOST:PORT" help:"STUN servers for the mesh (default: each player's gateway)."`
	UDPPort    int      `group:"Network" name:"udp-port" default:"${udp_port}" help:"Players. For every port, 0 takes a free one."`
	HTTPPort   int      `group:"Network" name:"http-port" default:"${http_port}" help:"Browsers, the inspector, probes and metrics."`
	GossipPort int      `group:"Network" default:"${gossip_port}" help:"Gossip between nodes, on UDP and TCP."`
	NATSPort   int      `group:"Network" name:"nats-port" default:"${nats_port}" help:"The embedded NATS, for backends and commands."`
	RoutePort  int      `group:"Network" default:"${route_port}" help:"The embedded NATS, between nodes."`

	PublicURL string   `group:"Browsers" name:"public-url" placeholder:"URL" help:"Where browsers reach the HTTP port, for a node behind a proxy or with a name."`
	TLSCert   string   `group:"Browsers" name:"tls-cert" placeholder:"FILE" help:"A certificate chain, with which the HTTP port speaks https and wss. The embedded NATS shows it to backends too."`
	TLSKey    string   `group:"Browsers" name:"tls-key" placeholder:"FILE" help:"That certificate's key."`
	Origins   []string `group:"Browsers" placeholder:"ORIGIN" help:"The pages that may connect (default: the cluster's own and, on loopback, loopback's)."`

	Data      string        `group:"Store" default:"${data}" help:"The folder of the embedded store."`
	Expect    int           `group:"Store" default:"${expect}" help:"How many nodes form the embedded store: 1 or 3. Any number more can join three."`
	Retention time.Duration `group:"Store" default:"${retention}" help:"How long journals and key events are kept."`
	MaxStore  size          `group:"Store" default:"${max_store}" help:"The most that they may take on each replica."`
	NATSURL   string        `group:"Store" name:"nats-url" placeholder:"URL" help:"Use this NATS, and embed none. Separate several URLs by commas."`
	NATSCreds string        `group:"Store" name:"nats-creds" placeholder:"FILE" help:"Its credentials file."`
	NATSCA    string        `group:"Store" name:"nats-ca" placeholder:"FILE" help:"The authority that signed its certificate."`
	NATSCert  string        `group:"Store" name:"nats-cert" placeholder:"FILE" help:"A client certificate for it."`
	NATSKey   string        `group:"Store" name:"nats-key" placeholder:"FILE" help:"That certificate's key."`

	OTLP        string     `group:"Telemetry" name:"otlp" placeholder:"URL" help:"An OTLP/HTTP endpoint for traces. The OTEL_* variables work too."`
	TraceSample float64    `group:"Telemetry" default:"${trace_sample}" help:"The share of commands that are traced, from 0 to 1."`
	JaegerURL   string     `group:"Telemetry" name:"jaeger-url" placeholder:"URL" help:"Jaeger's UI, for the inspector's links to traces."`
	LogLevel    slog.Level `group:"Telemetry" default:"info" help:"debug, info, warn or error."`
	LogFormat   string     `group:"Telemetry" default:"text" help:"text or json."`

	DemoDir string `hidden:""`
}

// files is a list that spaces do not separate, since a path may have them.
type files []string

func (*serveCmd) Help() string {
	return `Every flag is also a TICKMESH_* variable and a key in the TOML file: --nats-url is TICKMESH_NATS_URL and nats_url. A flag wins over a variable, and a variable over the file.

SIGTERM or Ctrl-C drains the node. A second one exits at once.

Examples:

  tickmesh serve
  tickmesh serve --name a --bind 10.0.0.1 --join 10.0.0.1,10.0.0.2,10.0.0.3 --expect 3 --secret-file secret
  tickmesh serve --config node.toml --check`
}

func serveDefaults() kong.Vars {
	d := node.Defaults()
	vars := kong.Vars{}
	for name, value := range map[string]any{
		"data": d.Data, "bind": d.Bind, "expect": d.Expect, "trace_sample": d.TraceSample,
		"udp_port": d.UDPPort, "http_port": d.HTTPPort, "gossip_port": d.GossipPort, "nats_port": d.NATSPort, "route_port": d.RoutePort,
		"retention": d.Retention, "max_store": size(d.MaxStore), "max_matches": d.MaxMatches, "max_peers": d.MaxPeers,
		"drain_timeout": d.DrainTimeout,
	} {
		vars[name] = fmt.Sprint(value)
	}
	return vars
}

func (s *serveCmd) Run(ctx context.Context, e *env, parsed *kong.Context) error {
	set, err := loadSettings(parsed, &s.Config)
	if err != nil {
		return usage(err)
	}
	cfg, err := s.config()
	if err != nil {
		return usage(set.locate(err))
	}
	for _, name := range strayVariables(parsed.Model) {
		cfg.Log.Warn("this variable is no setting, and is ignored", "variable", name)
	}
	if s.Check {
		s.Name, s.Bind, s.Advertise = cfg.Name, cfg.Bind, cfg.Advertise
		return set.print(e, s.jsonFlag)
	}
	slog.SetDefault(cfg.Log)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if s.DemoDir != "" {
		cfg = node.Throwaway(cfg)
	}
	// Without a demo this never ends.
	attached, cleanUp := demo.Attach(s.DemoDir)
	defer cleanUp()
	return serve(ctx, attached, cfg.InOwnProcess(), e)
}

// gcPercent is under Go's default: a node allocates little, so collecting sooner costs it less than
// the memory is worth.
const gcPercent = 20

// serve drains the node when ctx ends, and only closes it when attached does.
func serve(ctx, attached context.Context, cfg node.Config, e *env) error {
	starting, abort := context.WithCancel(attached)
	defer abort()
	started := context.AfterFunc(ctx, abort)
	n, err := node.Start(starting, cfg, e.games)
	started()
	if err != nil {
		if starting.Err() != nil {
			return nil // told to stop, with nothing to hand over
		}
		return err
	}
	cfg.Log.Info("ready", "node", n.Name(), "udp", n.UDPAddr(), "http", n.HTTPAddr(), "gossip", n.GossipAddr(), "nats", redact(n.NATSURL()))
	select {
	case <-ctx.Done():
		cfg.Log.Info("told to stop; a second signal exits at once")
		err = n.Drain(attached)
	case <-n.Done():
		err = n.Err()
	case <-attached.Done():
	}
	return errors.Join(err, n.Close())
}

// config returns errors that begin with the name of a flag, as Resolve does.
func (s *serveCmd) config() (node.Config, error) {
	cfg := node.Config{
		Name: s.Name, Zone: s.Zone, Region: s.Region, Data: s.Data, SecretFile: s.SecretFile, Game: s.Game, GamePublic: s.GamePublic, ClientModule: s.ClientModule,
		Bind: s.Bind, Advertise: s.Advertise, PublicAddr: s.PublicAddr, Join: s.Join, STUN: s.STUN, Expect: s.Expect,
		UDPPort: s.UDPPort, HTTPPort: s.HTTPPort, GossipPort: s.GossipPort, NATSPort: s.NATSPort, RoutePort: s.RoutePort,
		NATSURL: s.NATSURL, NATSCreds: s.NATSCreds, NATSCA: s.NATSCA, NATSCert: s.NATSCert, NATSKey: s.NATSKey,
		Retention: s.Retention, MaxStore: int64(s.MaxStore), Cores: s.Cores, MaxMatches: s.MaxMatches, MaxPeers: s.MaxPeers,
		DrainTimeout: s.DrainTimeout, OTLP: s.OTLP, TraceSample: s.TraceSample, JaegerURL: s.JaegerURL,
		PublicURL: s.PublicURL, TLSCert: s.TLSCert, TLSKey: s.TLSKey, Origins: s.Origins,
	}
	options := &slog.HandlerOptions{Level: s.LogLevel}
	s.LogFormat = strings.ToLower(s.LogFormat)
	switch s.LogFormat {
	case "text":
		cfg.Log = slog.New(slog.NewTextHandler(os.Stderr, options))
	case "json":
		cfg.Log = slog.New(slog.NewJSONHandler(jsonWriter{os.Stderr}, options))
	default:
		return cfg, fmt.Errorf("log-format: %q is neither text nor json", s.LogFormat)
	}
	// Resolve would take a zero for "unset", and nobody who writes one means the default.
	for name, value := range map[string]int64{"expect": int64(s.Expect), "retention": int64(s.Retention), "max-store": cfg.MaxStore,
		"max-matches": int64(s.MaxMatches), "max-peers": int64(s.MaxPeers), "drain-timeout": int64(s.DrainTimeout)} {
		if value == 0 {
			return cfg, fmt.Errorf("%s: it must be above zero; leave it out for the default", name)
		}
	}
	for name, file := range map[string]string{"nats-creds": s.NATSCreds, "nats-ca": s.NATSCA, "nats-cert": s.NATSCert, "nats-key": s.NATSKey} {
		if _, err := os.Stat(file); file != "" && err != nil {
			return cfg, fmt.Errorf("%s: %w", name, err)
		}
	}
	cfg, err := cfg.Resolve()
	if err == nil {
		err = node.CheckGames(cfg)
	}
	if err != nil {
		return cfg, err
	}
	return cfg, store.Access{CredentialsFile: s.NATSCreds, CAFile: s.NATSCA, CertFile: s.NATSCert, KeyFile: s.NATSKey}.Check()
}
