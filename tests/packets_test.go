package tests

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// A tap is a player's socket that keeps what it has sent.
type tap struct {
	net.PacketConn
	mu   sync.Mutex
	sent [][]byte
}

func (t *tap) WriteTo(packet []byte, to net.Addr) (int, error) {
	t.mu.Lock()
	t.sent = append(t.sent, slices.Clone(packet))
	t.mu.Unlock()
	return t.PacketConn.WriteTo(packet, to)
}

func dropped(reason string) string { return fmt.Sprintf("packets_dropped_total{reason=%q}", reason) }

func TestBadPacketsAreCountedAndChangeNothing(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	r.create("m", "relay", quick)
	own, other := &tap{PacketConn: must(loopback())}, must(loopback())
	defer other.Close()
	first := make(chan net.PacketConn, 1)
	first <- own
	ada := r.connect(r.join("m", "ada"), func() (net.PacketConn, error) {
		select {
		case conn := <-first:
			return conn, nil
		default: // it must not reconnect, even if a busy machine makes the node seem silent
			return nil, net.ErrClosed
		}
	})
	r.echo(ada, "once")
	own.mu.Lock()
	sent := slices.Clone(own.sent)
	own.mu.Unlock()

	request := sent[0]
	payloads := slices.DeleteFunc(sent[1:], func(p []byte) bool { return p[0]&15 != 5 })
	changed := func(at int) [][]byte {
		packet := slices.Clone(request)
		packet[at] ^= 1
		return [][]byte{packet}
	}
	// payload has the head of one, with a sequence number that is still to come.
	payload := func(size int) [][]byte { return [][]byte{append([]byte{0x45, 0, 0, 0, 0x70}, make([]byte, size-5)...)} }
	to := must(net.ResolveUDPAddr("udp", r.nodes[0].UDPAddr()))
	for _, test := range []struct {
		series  string
		from    net.PacketConn
		packets [][]byte
	}{
		{dropped("malformed"), own.PacketConn, [][]byte{{0x15}, {1, 2, 3}, request[:len(request)-1], make([]byte, 100)}},
		{dropped("oversized"), own.PacketConn, payload(netcode.MaxPacket + 1)},
		{"udp_lost_total", own.PacketConn, payload(1501)},
		{dropped("replayed"), own.PacketConn, payloads[:min(len(payloads), 64)]},
		{dropped("forged"), own.PacketConn, payload(5 + 1200 + 16)},
		{dropped("forged"), other, changed(500)},
		{dropped("foreign"), other, changed(14)},
		{dropped("stranger"), other, payloads[:1]},
	} {
		before := r.metric(test.series)
		for _, packet := range test.packets {
			must(test.from.WriteTo(packet, to))
		}
		r.await(test.series, func() bool { return r.metric(test.series) >= before+float64(len(test.packets)) })
	}
	r.echo(ada, "twice")
	r.end("m")
	if events := r.history("m"); len(events) != 3 {
		t.Errorf("the events are %+v", events)
	}
}

// rawPlayer connects with a token, and returns how to send any payload.
func (r *rig) rawPlayer(token []byte) func(payload []byte) {
	socket := must(loopback()).(*net.UDPConn)
	r.Cleanup(func() { _ = socket.Close() })
	began, buffer := time.Now(), make([]byte, 2048)
	c := netcode.NewClient(must(netcode.ParseToken(token)), netcode.ClientConfig{
		Send: func(to netip.AddrPort, packet []byte) { _, _ = socket.WriteToUDPAddrPort(packet, to) }}, 0)
	r.await("the handshake", func() bool {
		c.Update(time.Since(began))
		_ = socket.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		if n, from, err := socket.ReadFromUDPAddrPort(buffer); err == nil {
			c.Receive(time.Since(began), from, buffer[:n])
		}
		return c.State() == netcode.Connected
	})
	return func(payload []byte) { c.Send(time.Since(began), payload) }
}

func TestAFloodIsLimitedAndItsMatchPlaysOn(t *testing.T) {
	t.Parallel()
	r := startCluster(t, 1, node.Config{})
	r.create("m", "relay", quick)
	ada, send := r.connect(r.join("m", "ada"), loopback), r.rawPlayer(r.join("m", "mallory").Token)
	send([]byte{0xff, 0xff, 0xff})
	r.await("a payload that is no message to be counted", func() bool { return r.metric(dropped("malformed")) > 0 })

	hello := protocol.Marshal(nil, &pb.Up{Hello: &pb.Hello{Version: protocol.Version, Session: 1}})
	stop, ticker := make(chan struct{}), time.NewTicker(20*time.Millisecond)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer close(stop)
	flood.Go(func() {
		for range 3000 { // a minute, at ten times the limit
			for range 100 {
				send(hello)
			}
			select {
			case <-ticker.C:
			case <-stop:
				return
			}
		}
	})
	r.await("the limit", func() bool { return r.metric(dropped("flood")) > 0 })
	for _, data := range []string{"one", "two", "three"} {
		must(ada.KeyCommand([]byte(data)))
		e := r.next(ada)
		for e.Kind == "cheat" && e.Player == "mallory" { // if the flood has lasted that long
			e = r.next(ada)
		}
		if string(e.Data) != data {
			t.Errorf("sent %q, and got %+v", data, e)
		}
	}
}
