//go:build linux

package main

import (
	"context"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
	"github.com/tickmesh/tickmesh/internal/transport/udp"
)

// The floor is the least that a server can do: decrypt 25 inputs a second from each player, and
// encrypt 25 states of 90 bytes for each, reading and writing in batches every 5 ms.

const (
	floorTick  = 40 * time.Millisecond
	floorStep  = 5 * time.Millisecond
	floorState = 90
)

// A box frames one direction of one player's packets: id, counter, body, tag. Its key is no secret.
type box struct {
	aead  cipher.AEAD
	nonce [12]byte
	id, n uint32
}

func newBox(id int, direction byte) *box {
	aead, _ := chacha20poly1305.New(append(binary.LittleEndian.AppendUint32(make([]byte, 27), uint32(id)), direction))
	return &box{aead: aead, id: uint32(id)}
}

func (b *box) seal(dst, body []byte) []byte {
	b.n++
	binary.LittleEndian.PutUint32(b.nonce[:], b.n)
	dst = append(binary.LittleEndian.AppendUint32(dst[:0], b.id), b.nonce[:4]...)
	return b.aead.Seal(dst, b.nonce[:], body, nil)
}

func (b *box) open(packet []byte) []byte {
	copy(b.nonce[:], packet[4:8])
	body, _ := b.aead.Open(packet[8:8], b.nonce[:], packet[8:], nil)
	return body
}

type floorCmd struct {
	Port    uint16 `arg:""`
	Players int    `arg:""`
}

func (c *floorCmd) Run(ctx context.Context) error {
	socket, err := udp.Listen(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), c.Port))
	if err != nil {
		return err
	}
	players := make([]struct {
		up, down *box
		addr     netip.AddrPort
		input    [5]byte
	}, c.Players)
	for i := range players {
		players[i].up, players[i].down = newBox(i, 0), newBox(i, 1)
	}
	const phases = int(floorTick / floorStep)
	state, packet := make([]byte, floorState), make([]byte, 256)
	for began, step := time.Now(), 0; ctx.Err() == nil; step++ {
		time.Sleep(time.Until(began.Add(time.Duration(step) * floorStep)))
		socket.Drain(func(from netip.AddrPort, packet []byte) {
			if len(packet) > 8 && int(binary.LittleEndian.Uint32(packet)) < len(players) {
				p := &players[binary.LittleEndian.Uint32(packet)]
				p.addr = from
				copy(p.input[:], p.up.open(packet))
			}
		})
		for first := step % phases * matchSize; first < len(players); first += phases * matchSize {
			for i := first; i < first+matchSize; i++ {
				if p := &players[i]; p.addr.IsValid() {
					copy(state, p.input[:]) // its first two bytes acknowledge the input
					socket.Queue(p.addr, p.down.seal(packet, state))
				}
			}
		}
		socket.Flush()
	}
	return nil
}

// floorMeter is what the floor's clients have received.
type floorMeter struct {
	sync.Mutex
	bytes, packets, sent float64
	latencies            []time.Duration
}

func runFloor(ctx context.Context, load Load) (Result, error) {
	self, err := os.Executable()
	if err != nil {
		return Result{}, err
	}
	free, release, err := ports.Reserve(1)
	if err != nil {
		return Result{}, err
	}
	defer release()
	server, err := start(self, "floor", free[0], strconv.Itoa(load.Players))
	if err != nil {
		return Result{}, err
	}
	defer server.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := pause(ctx, time.Second); err != nil {
		return Result{}, err
	}
	_, idle, _ := server.usage()
	var meter floorMeter
	for i := range load.Players {
		conn, err := net.Dial("udp", "127.0.0.1:"+free[0])
		if err != nil {
			return Result{}, err
		}
		defer conn.Close()
		go meter.play(ctx, conn, i)
	}
	_ = pause(ctx, 3*time.Second)
	before, _, _ := server.usage()
	woken := server.wakeUps()
	meter.Lock()
	meter.bytes, meter.packets, meter.sent, meter.latencies = 0, 0, 0, nil
	meter.Unlock()
	err = pause(ctx, load.Duration)
	after, resident, err2 := server.usage()
	meter.Lock()
	defer meter.Unlock()
	if err := errors.Join(err, err2); err != nil || len(meter.latencies) == 0 {
		return Result{}, errors.Join(errors.New("the floor did not answer"), err)
	}
	slices.Sort(meter.latencies)
	played := load.Duration.Seconds() * float64(load.Players)
	return Result{CPU: (after - before) * 1e6 / played, Memory: (resident - idle) / 1000 / float64(load.Players), Down: meter.bytes / played,
		P99: meter.latencies[len(meter.latencies)*99/100].Seconds() * 1000, Hz: meter.packets / played,
		PacketsUp: meter.sent / played, PacketsDown: meter.packets / played, WakeUps: (server.wakeUps() - woken) / played}, nil
}

func (m *floorMeter) play(ctx context.Context, conn net.Conn, id int) {
	var sent [1024]time.Time
	go func() {
		down, packet, acked := newBox(id, 1), make([]byte, 256), uint16(0)
		for n, err := conn.Read(packet); err == nil; n, err = conn.Read(packet) {
			ack := binary.LittleEndian.Uint16(down.open(packet[:n]))
			m.Lock()
			m.bytes, m.packets = m.bytes+float64(n), m.packets+1
			for int16(ack-acked) > 0 {
				acked++
				m.latencies = append(m.latencies, time.Since(sent[acked%1024]))
			}
			m.Unlock()
		}
	}()
	time.Sleep(time.Duration(id*17%40) * time.Millisecond)
	ticker := time.NewTicker(floorTick)
	defer ticker.Stop()
	up, input, packet := newBox(id, 0), make([]byte, 5), make([]byte, 64)
	for seq := uint16(1); ctx.Err() == nil; seq++ {
		<-ticker.C
		binary.LittleEndian.PutUint16(input, seq)
		m.Lock()
		sent[seq%1024], m.sent = time.Now(), m.sent+1
		m.Unlock()
		_, _ = conn.Write(up.seal(packet, input))
	}
}
