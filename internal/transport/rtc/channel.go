package rtc

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pion/webrtc/v4"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/mates"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// maxBuffered is the most bytes that wait for a link. Past it messages are skipped, as the next
// replaces them anyway.
const maxBuffered = 2 * protocol.MaxMesh

// maxRemotes is the most pairs of address and port that a link takes for the mate's.
const maxRemotes = 32

// A channel is ICE, DTLS, SCTP and one data channel. All but Send happens on its own goroutine, as
// the mesh calls it with the connection locked.
type channel struct {
	mesh   *Mesh
	link   *mates.MateConn
	caller bool
	usable func(netip.Addr) bool
	remote chan *pb.Endpoint
	stop   context.CancelFunc
	data   atomic.Value // a sender, once the link is up

	outward bool // it has an address beyond loopback
	remotes atomic.Int32
}

func (m *Mesh) open(l *mates.MateConn, stun []string, caller bool, gateway netip.Addr) *channel {
	ctx, stop := context.WithCancel(context.Background())
	c := &channel{mesh: m, link: l, caller: caller, usable: m.config.Addresses, remote: make(chan *pb.Endpoint, 1), stop: stop}
	if c.usable == nil {
		c.usable = func(a netip.Addr) bool { return a.IsLoopback() == gateway.IsLoopback() && !a.IsLinkLocalUnicast() }
	}
	m.channels.Go(func() {
		if err := c.run(ctx, stun); err != nil && ctx.Err() == nil {
			slog.Debug("a link to a team-mate has failed", "error", err)
			c.gathered(nil)
		}
	})
	return c
}

func (c *channel) Connect(remote *pb.Endpoint) { c.remote <- remote }
func (c *channel) Close()                      { c.stop() }

// sender is a data channel.
type sender interface {
	BufferedAmount() uint64
	Send([]byte) error
}

// Send takes a failure as a lost message: silence is what tells of a dead link.
func (c *channel) Send(message []byte) {
	if d, up := c.data.Load().(sender); up && d.BufferedAmount() < maxBuffered {
		_ = d.Send(message)
	}
}

func (c *channel) gathered(local *pb.Endpoint) {
	c.mesh.conn.Do(func(_ *connection.Machine, now time.Duration) { c.mesh.machine.Gathered(now, c.link, local) })
}

func (c *channel) run(ctx context.Context, stun []string) error {
	api, err := newAPI(c.usable, c.admit, c.mesh.config.Wrap)
	if err != nil {
		return err
	}
	gatherer, err := api.NewICEGatherer(gatherOptions(stun))
	if err != nil {
		return err
	}
	ice := api.NewICETransport(gatherer)
	defer func() { _, _ = ice.GracefulStop(), gatherer.GracefulClose() }()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := webrtc.GenerateCertificate(key)
	if err != nil {
		return err
	}
	dtls, err := api.NewDTLSTransport(ice, []webrtc.Certificate{*certificate})
	if err != nil {
		return err
	}
	defer func() { _ = dtls.Stop() }()
	local, err := gather(ctx, gatherer, dtls)
	if err != nil {
		return err
	}
	c.outward = slices.ContainsFunc(local.Candidates, func(c *pb.Candidate) bool { return !netip.MustParseAddr(c.Host).IsLoopback() })
	c.gathered(local)
	select {
	case remote := <-c.remote:
		if err := c.handshake(ctx, ice, dtls, remote); err != nil {
			return err
		}
		return c.carry(ctx, api, dtls)
	case <-ctx.Done():
		return nil
	}
}

func (c *channel) handshake(ctx context.Context, ice *webrtc.ICETransport, dtls *webrtc.DTLSTransport, remote *pb.Endpoint) error {
	role, remoteRole := webrtc.ICERoleControlled, webrtc.DTLSRoleServer
	if c.caller {
		role, remoteRole = webrtc.ICERoleControlling, webrtc.DTLSRoleClient
	}
	if err := ice.SetRemoteCandidates(candidatesOf(remote, c.reachable)); err != nil {
		return err
	}
	if err := ice.StartContext(ctx, nil, webrtc.ICEParameters{UsernameFragment: remote.Ufrag, Password: remote.Password}, &role); err != nil {
		return err
	}
	return dtls.StartContext(ctx, webrtc.DTLSParameters{Role: remoteRole, Fingerprints: fingerprintsOf(remote)})
}

// reachable keeps a mate from aiming this player's probes at a group, or at the player's own machine.
// A player who is on loopback alone probes nothing else.
func (c *channel) reachable(a netip.Addr) bool {
	if a.IsLoopback() {
		return c.usable(a)
	}
	return a.IsGlobalUnicast() && c.outward
}

// admit is asked by ICE about each remote candidate: those of the signal, and each new source of a
// valid probe, which ICE would probe in turn. It counts calls, as one address has many ports.
func (c *channel) admit(a netip.Addr) bool {
	return c.reachable(a) && c.remotes.Load() < maxRemotes && c.remotes.Add(1) <= maxRemotes
}

// carry reads the data channel until the link ends.
func (c *channel) carry(ctx context.Context, api *webrtc.API, dtls *webrtc.DTLSTransport) error {
	sctp := api.NewSCTPTransport(dtls)
	defer func() { _ = sctp.Stop() }()
	sctp.OnDataChannel(func(d *webrtc.DataChannel) { _ = d.Close() })
	if err := sctp.StartContext(ctx, webrtc.SCTPCapabilities{}); err != nil {
		return err
	}
	d, err := api.NewDataChannel(sctp, &webrtc.DataChannelParameters{Label: "tickmesh", Negotiated: true, ID: new(uint16(0)), MaxRetransmits: new(uint16(0))})
	if err != nil {
		return err
	}
	stream, err := d.DetachWithDeadline()
	if err != nil {
		return err
	}
	c.data.Store(d)
	defer context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Unix(1, 0)) })()
	for buffer, began := make([]byte, protocol.MaxMesh), time.Now(); ; {
		n, err := stream.Read(buffer)
		if err != nil {
			return err
		}
		if c.link.Admit(time.Since(began)) {
			c.mesh.conn.Do(func(_ *connection.Machine, now time.Duration) { c.mesh.machine.Receive(now, c.link, buffer[:n]) })
		}
	}
}
