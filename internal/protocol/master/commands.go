package master

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// maxCommands bounds the backends' commands that are not sealed yet.
const maxCommands = 256

// Key stands for a backend command's key.
type Key [16]byte

// KeyOf digests a command's key.
func KeyOf(key string) Key {
	sum := sha256.Sum256([]byte(key))
	return Key(sum[:len(Key{})])
}

// Command submits a backend's command, unless one with that key was submitted before. Ask
// FinalCommand for the outcome.
func (m *Master) Command(now time.Duration, key Key, data []byte) *pb.Refusal {
	if _, sealed := m.keyTicks[key]; sealed || slices.Contains(m.commands, key) {
		return nil
	}
	switch {
	case m.status.Phase == pb.Phase_PHASE_ENDED:
		return protocol.Refuse(protocol.Ended, "the match is over")
	case m.halted:
		return protocol.Refuse(protocol.Unavailable, "the match is paused, moving or ending")
	case !m.Started:
		return protocol.Refuse(protocol.NotRunning, "the match is waiting for its players")
	case len(m.commands) == maxCommands:
		return protocol.Refuse(protocol.Busy, fmt.Sprintf("%d commands are waiting for their tick already", maxCommands))
	}
	at := now - m.origin
	if m.config.Turns {
		at = m.config.End(m.shown)
	}
	m.commands = append(m.commands, key)
	m.zone.Submit(zones.Action{Entry: zones.Entry{Seat: game.Nobody, Kind: zones.Command, Key: true, Data: data}, Sent: at, Arrived: at})
	return nil
}

// FinalCommand returns the tick of a backend's command, once that is final.
func (m *Master) FinalCommand(key Key) (game.Tick, bool) {
	tick, ok := m.keyTicks[key]
	return tick, ok && tick <= m.Final
}

// CommandTick returns the tick of a backend's command that the journal has.
func (p *Past) CommandTick(key Key) (game.Tick, bool) {
	tick, ok := p.keyTicks[key]
	return tick, ok
}
