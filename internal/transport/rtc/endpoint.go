package rtc

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pion/ice/v4"
	"github.com/pion/logging"
	"github.com/pion/transport/v5"
	"github.com/pion/transport/v5/stdnet"
	"github.com/pion/webrtc/v4"

	"github.com/tickmesh/tickmesh/internal/protocol/rendezvous"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// gatherFor is how long STUN servers are waited for. An address that cannot reach them takes it all.
const gatherFor = 1500 * time.Millisecond

func newAPI(usable, admit func(netip.Addr) bool, wrap func(net.PacketConn) net.PacketConn) (*webrtc.API, error) {
	s := webrtc.SettingEngine{LoggerFactory: &logging.DefaultLoggerFactory{DefaultLogLevel: logging.LogLevelDisabled}}
	s.DetachDataChannels()
	s.SetNetworkTypes([]webrtc.NetworkType{webrtc.NetworkTypeUDP4, webrtc.NetworkTypeUDP6})
	// A browser on the same network, which hides its address behind a name, is known by its probes.
	s.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	s.SetIncludeLoopbackCandidate(true)
	s.SetIPFilter(func(ip net.IP) bool {
		a, _ := netip.AddrFromSlice(ip)
		return usable(a.Unmap())
	})
	s.SetRemoteIPFilter(func(ip net.IP) bool {
		a, _ := netip.AddrFromSlice(ip)
		return admit(a.Unmap())
	})
	s.SetSTUNGatherTimeout(gatherFor)
	s.SetPrflxAcceptanceMinWait(200 * time.Millisecond)
	s.SetSrflxAcceptanceMinWait(200 * time.Millisecond)
	// The caller gets the answer a trip through the cluster after the callee has begun to probe.
	s.SetICEMaxBindingRequests(25)
	s.SetDTLSRetransmissionInterval(250 * time.Millisecond)
	// Nothing is sent twice, so after an outage the link should not wait for long to try again.
	s.SetSCTPRTOMax(time.Second)
	s.SetSCTPMaxReceiveBufferSize(64 << 10)
	system, err := stdnet.NewNet()
	if err != nil {
		return nil, err
	}
	s.SetNet(system)
	if wrap != nil {
		s.SetNet(wrappedNet{system, wrap})
	}
	return webrtc.NewAPI(webrtc.WithSettingEngine(s), webrtc.WithMediaEngine(new(webrtc.MediaEngine))), nil
}

func gatherOptions(stun []string) (o webrtc.ICEGatherOptions) {
	for _, server := range stun {
		o.ICEServers = append(o.ICEServers, webrtc.ICEServer{URLs: []string{"stun:" + server}})
	}
	return o
}

func gather(ctx context.Context, g *webrtc.ICEGatherer, dtls *webrtc.DTLSTransport) (*pb.Endpoint, error) {
	done := make(chan struct{})
	g.OnLocalCandidate(func(c *webrtc.ICECandidate) {
		if c == nil {
			close(done)
		}
	})
	if err := g.Gather(); err != nil {
		return nil, err
	}
	select {
	case <-done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	candidates, err1 := g.GetLocalCandidates()
	secrets, err2 := g.GetLocalParameters()
	identity, err3 := dtls.GetLocalParameters()
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	fingerprint, err := hex.DecodeString(strings.ReplaceAll(identity.Fingerprints[0].Value, ":", ""))
	return &pb.Endpoint{Ufrag: secrets.UsernameFragment, Password: secrets.Password, Fingerprint: fingerprint, Candidates: offered(candidates)}, err
}

// offered returns those of its own addresses that a player tells a mate of.
func offered(candidates []webrtc.ICECandidate) (list []*pb.Candidate) {
	for _, c := range candidates {
		a, err := netip.ParseAddr(c.Address)
		if candidate := (&pb.Candidate{Host: a.WithZone("").String(), Port: uint32(c.Port), Reflexive: c.Typ == webrtc.ICECandidateTypeSrflx}); err != nil {
			continue
		} else if candidate.Reflexive { // first, as a machine may have more addresses than fit
			list = slices.Insert(list, 0, candidate)
		} else {
			list = append(list, candidate)
		}
	}
	return list[:min(len(list), rendezvous.MaxCandidates)]
}

func candidatesOf(e *pb.Endpoint, reachable func(netip.Addr) bool) (list []webrtc.ICECandidate) {
	for i, c := range e.Candidates {
		a, err := netip.ParseAddr(c.Host)
		if err != nil || !reachable(a.Unmap()) {
			continue
		}
		kind, preference := webrtc.ICECandidateTypeHost, uint32(126) // as RFC 8445 has them
		if c.Reflexive {
			kind, preference = webrtc.ICECandidateTypeSrflx, 100
		}
		list = append(list, webrtc.ICECandidate{Foundation: strconv.Itoa(i + 1), Priority: preference<<24 | uint32(0xffff-i)<<8 | 255,
			Address: a.Unmap().String(), Port: uint16(c.Port), Protocol: webrtc.ICEProtocolUDP, Typ: kind, Component: 1})
	}
	return list
}

func fingerprintsOf(e *pb.Endpoint) []webrtc.DTLSFingerprint {
	return []webrtc.DTLSFingerprint{{Algorithm: "sha-256", Value: strings.ReplaceAll(fmt.Sprintf("% x", e.Fingerprint), " ", ":")}}
}

// wrappedNet puts Config.Wrap around each socket.
type wrappedNet struct {
	transport.Net
	wrap func(net.PacketConn) net.PacketConn
}

func (n wrappedNet) ListenUDP(network string, a *net.UDPAddr) (transport.UDPConn, error) {
	conn, err := n.Net.ListenUDP(network, a)
	if err != nil {
		return nil, err
	}
	return wrappedConn{n.wrap(conn), unwrapped{conn}}, nil
}

// A wrappedConn has the wrapper's methods, which are all that ICE calls, and else the socket's.
type wrappedConn struct {
	net.PacketConn
	unwrapped
}

type unwrapped struct{ transport.UDPConn }
