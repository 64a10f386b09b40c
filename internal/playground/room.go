package playground

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
	"github.com/tickmesh/tickmesh/zones"
)

// idleFor is how long a room outlasts its last visitor. A hidden tab calls once a minute.
const idleFor = 90 * time.Second

// A room is the match of one scheme, and its bots. Every tab that picks that scheme meets there.
type room struct {
	match   string
	visited time.Time
	close   context.CancelFunc
}

// open returns the id of a scheme's match, which it makes if there is none.
func (p *playground) open(ctx context.Context, mode string) (string, error) {
	if mode == "" {
		return "", api.Errorf(protocol.Invalid, "mode: give a scheme")
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	p.mu.Lock()
	r := p.rooms[mode]
	if r != nil {
		r.visited = time.Now()
	}
	p.mu.Unlock()
	if r != nil {
		if m, err := insist(ctx, p.api.Get, r.match); err != nil || m.Status != api.StatusOf(pb.Phase_PHASE_ENDED) {
			return r.match, err
		}
		r.close()
	}
	settings := api.Settings{Game: arena.Game.Name, Mode: mode, Replication: "state", MinPlayers: new(0), Options: json.RawMessage(`{"frags":0}`)}
	if mode == string(zones.Lockstep) {
		settings.Replication = "inputs"
	}
	if _, err := settings.Spec(); err != nil {
		return "", api.Errorf(protocol.Invalid, "%v", err)
	}
	p.opened++
	m, err := insist(ctx, p.api.Create, api.Create{ID: fmt.Sprintf("%s-%d", mode, p.opened), Settings: settings})
	if err != nil {
		return "", err
	}
	life, cancel := context.WithCancel(p.life)
	for _, name := range botNames {
		p.work.Go(func() { p.keepBot(life, m.ID, name) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rooms[mode] = &room{match: m.ID, visited: time.Now(), close: cancel}
	return m.ID, nil
}

// closeIdleRooms runs for as long as the playground.
func (p *playground) closeIdleRooms() {
	for sleep(p.life, idleFor/10) {
		var idle []*room
		p.opening.Lock()
		p.mu.Lock()
		for mode, r := range p.rooms {
			if time.Since(r.visited) > idleFor {
				idle = append(idle, r)
				delete(p.rooms, mode)
			}
		}
		p.mu.Unlock()
		p.opening.Unlock()
		for _, r := range idle {
			r.close()
			_, _ = p.api.End(p.life, r.match) // or else it ends by its own idle timeout
		}
	}
}
