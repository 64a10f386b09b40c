package bots

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/sim/link"
	"github.com/tickmesh/tickmesh/internal/sim/recording"
)

// MaxBots is the most players of a run.
const MaxBots = 20_000

// Options is a run. What is zero takes its default.
type Options struct {
	// NATS reaches the cluster's API. It is required.
	NATS *nats.Conn
	// Games are those that the bots can run. In any other game they play blind, and check no hash.
	Games []game.Game

	Matches int // default 1
	Players int // of each match; default 8
	Teams   int // that a match's players join in turn; default none
	// Settings are those of match.create. The game defaults to arena, and the seed to one from Seed.
	// MinPlayers is always Players, but in a match of many zones MaxPlayers is.
	Settings api.Settings
	// Match is the id of a match to join, in place of making any. The bots leave it at the end.
	Match string

	Duration time.Duration // of play, from each match's start; default 20 s
	Seed     uint64
	// Inputs are files of recorded controls. Without any, the bots play from a model.
	Inputs []string
	// Links are specs or files, as link.Parse takes them. Without any, the network is as it is.
	Links []string
	// MateLink is the same between team-mates, where Settings.Topology is mesh.
	MateLink string

	// Simulate is how many bots run the game, spread evenly. Zero is all, and a negative number none.
	Simulate int
	// Direct connects every player to its match's own node. The default spreads them over all nodes.
	Direct bool
	// OwnSockets gives each bot a socket, as a real player has, also where they could share one.
	OwnSockets bool
	// SkipRefused goes on without the matches and players that the cluster has no room for, and counts them in the
	// report's Load. Otherwise the first is the run's error.
	SkipRefused bool
}

// plan is Options, checked and loaded.
type plan struct {
	Options
	zoned      bool // the matches that it makes have many zones
	recordings []*recording.Recording
	links      []*link.Link
	mateLink   *link.Link
}

func newPlan(o Options) (*plan, error) {
	o.Matches, o.Players, o.Duration = cmp.Or(o.Matches, 1), cmp.Or(o.Players, 8), cmp.Or(o.Duration, 20*time.Second)
	g, _ := protocol.Games(o.Games).Named(o.Settings.Game)
	zoned, most := g.Zones != nil || len(o.Settings.Zones) > 0, protocol.MaxPlayers
	if zoned || o.Match != "" {
		most = protocol.MaxVisitors
	}
	switch {
	case o.Players < 1 || o.Players > most:
		return nil, fmt.Errorf("players: %d is not from 1 to %d", o.Players, most)
	case o.Teams < 0:
		return nil, fmt.Errorf("teams: %d is negative", o.Teams)
	case o.Matches < 1 || o.Matches > MaxBots/o.Players:
		return nil, fmt.Errorf("matches: %d is not from 1 to %d, as a run has at most %d players", o.Matches, MaxBots/o.Players, MaxBots)
	case o.Duration < 0:
		return nil, fmt.Errorf("duration: %v is negative", o.Duration)
	case o.Match != "" && o.Matches != 1:
		return nil, errors.New("matches: none is made when a match to join is given")
	case o.Match != "" && !reflect.ValueOf(o.Settings).IsZero():
		return nil, errors.New("match: one that exists has its game and settings already")
	}
	p := &plan{Options: o, zoned: zoned}
	var err error
	if p.recordings, err = recording.LoadAll(o.Inputs, o.Seed); err != nil {
		return nil, err
	}
	if p.links, err = link.ParseAll(o.Links); err != nil {
		return nil, err
	}
	return p, cmp.Or(p.complete(), p.planMesh())
}

func (p *plan) complete() error {
	s := &p.Settings
	s.Game, s.MinPlayers = cmp.Or(s.Game, arena.Game.Name), &p.Players
	if p.zoned {
		s.MinPlayers, s.MaxPlayers = nil, cmp.Or(s.MaxPlayers, &p.Players)
	} else if p.Match != "" {
		return nil
	}
	if len(bytes.TrimSpace(s.Options)) > 0 && !json.Valid(s.Options) {
		return fmt.Errorf("options: %.60q is not JSON", s.Options)
	}
	if s.Game == arena.Game.Name {
		// With no limit of frags, the match lasts until the bots finish it.
		options := map[string]json.RawMessage{"frags": []byte("0")}
		err := game.Setup{Options: s.Options}.DecodeOptions(&options)
		if err != nil {
			return err
		}
		if s.Options, err = json.Marshal(options); err != nil {
			return err
		}
	}
	_, err := s.Spec()
	return err
}

// Check reports what is wrong with the options or their files, without a cluster.
func (o Options) Check() error {
	_, err := newPlan(o)
	return err
}

// simulates reports whether the n-th bot runs the game.
func (p *plan) simulates(n int) bool {
	all := p.Matches * p.Players
	return p.Simulate == 0 || p.Simulate > 0 && n*min(p.Simulate, all)%all < p.Simulate
}
