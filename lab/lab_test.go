package lab_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/lab"
	"github.com/tickmesh/tickmesh/zones"
)

const ms = time.Millisecond

var (
	data  = flag.String("data", "", "a folder with inputs/*.csv and links/*.csv to play, in place of models")
	plots = flag.String("plots", "", "a folder to write the plots of docs/concepts/schemes.md to")
)

func files(t testing.TB, kind string) []string {
	if *data == "" {
		return nil
	}
	names, _ := filepath.Glob(filepath.Join(*data, kind, "*.csv"))
	if names == nil {
		t.Fatalf("%s has no %s/*.csv", *data, kind)
	}
	return names
}

// compare plays arena unless told otherwise, and demands that no run has a fault.
func compare(t testing.TB, c lab.Config) *lab.Result {
	t.Helper()
	if c.Game.New == nil {
		c.Game = arena.Game
	}
	c.Inputs = files(t, "inputs")
	if c.Game.Name == arena.Game.Name {
		c.Options = `{"frags":0}`
	}
	r, err := lab.Compare(t.Context(), c)
	if err == nil {
		err = r.Err()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n", r)
	return r
}

func only(modes ...zones.Mode) []zones.Mode { return modes }

func TestTheUsualLink(t *testing.T) {
	for _, state := range []bool{false, true} {
		for _, r := range compare(t, lab.Config{Modes: only(zones.Bucket, zones.Timewarp), StateReplication: state, Seed: 1}).Runs {
			l := r.Latency
			confirm, remote := l.Confirm.P99, l.Remote.P99
			if r.Mode == zones.Bucket {
				confirm, remote = l.Confirm.P95, l.Remote.P95
			}
			if l.Response.P99 >= 45 && !state || l.Response.P95 >= 45 || confirm >= 150 || remote >= 150 || l.Confirm.P50 < 60 || r.ClockError.P99 >= 3 {
				t.Errorf("%s, state %v: %+v, clock error %+v", r.Mode, state, l, r.ClockError)
			}
			if n := uint64(r.Commands.Issued); n < 5000 || r.Commands.Dropped > 0 || l.Response.Count < n-n/100 || l.Confirm.Count != n || r.HashesChecked < 5000 {
				t.Errorf("%s, state %v: %+v, %+v, %d hashes", r.Mode, state, r.Commands, l, r.HashesChecked)
			}
		}
	}
}

func TestTheSameSeedGivesTheSameBytes(t *testing.T) {
	text := func(seed uint64) []byte {
		b, _ := json.Marshal(compare(t, lab.Config{Matches: 2, Players: 3, Duration: 5 * time.Second, Seed: seed}))
		return b
	}
	first := text(1)
	if !bytes.Equal(first, text(1)) || bytes.Equal(first, text(2)) {
		t.Error("the result does not follow the seed")
	}
	var doc struct{ Runs []map[string]any }
	if err := json.Unmarshal(first, &doc); err != nil || len(doc.Runs) != 4 || doc.Runs[0]["players"] != 6.0 {
		t.Fatalf("%s: %v", first, err)
	}
	for key := range strings.FieldsSeq(`mode clock_error_ms stalled_ms connected matches commands latency_ms rollbacks
		hashes_checked desyncs longest_gap_ms bytes_per_player_s`) {
		if doc.Runs[0][key] == nil {
			t.Errorf("a run lacks %q", key)
		}
	}
}

func TestThePageStandsAloneAndEscapesNames(t *testing.T) {
	g := relay.Game
	g.Name = "<script>"
	r := compare(t, lab.Config{Game: g, Players: 2, Duration: 2 * time.Second})
	var page strings.Builder
	if err := r.WriteHTML(t.Context(), &page); err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"<script", "src=", "href=", "NaN"} {
		if strings.Contains(page.String(), part) {
			t.Errorf("the page has %q", part)
		}
	}
	figures := strings.Split(page.String(), "<figure>")[1:]
	for _, figure := range figures {
		var svg struct {
			Lines []struct{} `xml:"polyline"`
		}
		if err := xml.Unmarshal([]byte(figure), &svg); err != nil || len(svg.Lines) != 4 {
			t.Errorf("a plot has %d lines: %v", len(svg.Lines), err)
		}
	}
	if len(figures) != 6 {
		t.Errorf("there are %d plots", len(figures))
	}
}

// spy is a game that tells what it is given.
type spy struct {
	game.State
	see func(*game.Step)
}

func (s spy) Step(step *game.Step) {
	s.see(step)
	s.State.Step(step)
}

func spying(see func(*game.Step)) game.Game {
	return game.Game{Name: "spy", New: func(setup game.Setup) (game.State, error) {
		state, err := relay.Game.New(setup)
		return spy{state, see}, err
	}}
}

func TestAGameGetsItsOwnControls(t *testing.T) {
	seen := map[string]bool{}
	g := spying(func(s *game.Step) {
		for _, in := range s.Inputs {
			seen[string(in.Data)] = true
		}
		for _, c := range s.Commands {
			seen[string(c.Data)] = true
		}
	})
	compare(t, lab.Config{Game: g, Modes: only(zones.Bucket), Duration: 10 * time.Second, Command: []byte("buy"),
		Controls: func(_, _, _ int8, _ bool) game.Controls { return game.Controls{Data: []byte("go")} }})
	delete(seen, "")
	if len(seen) != 2 || !seen["buy"] || !seen["go"] {
		t.Errorf("the game saw %v", seen)
	}
}

func TestAFaultyGameIsNotRecommended(t *testing.T) {
	calls := 0
	for want, see := range map[string]func(*game.Step){
		"hash": func(s *game.Step) {
			calls++
			if calls%50 == 0 {
				s.Leaves = append(s.Leaves, 9)
			}
		},
		"boom": func(s *game.Step) {
			if s.Tick == 30 {
				panic("boom")
			}
		},
	} {
		r, err := lab.Compare(t.Context(), lab.Config{Game: spying(see), Modes: only(zones.Timewarp), Duration: 3 * time.Second})
		if err != nil {
			t.Fatal(err)
		}
		if r.Err() == nil || !strings.Contains(r.Err().Error(), want) || r.Advice.Mode != "" {
			t.Errorf("got %v and the advice %q, want a fault about %q", r.Err(), r.Advice.Mode, want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for want, c := range map[string]lab.Config{
		"players":     {Players: 65},
		"duration":    {Duration: 4 * time.Hour},
		"mesh":        {Modes: only("mesh")},
		"twice":       {Modes: only(zones.Bucket, zones.Bucket)},
		"replication": {Modes: only(zones.Lockstep), StateReplication: true},
		"entity view": {Game: relay.Game, StateReplication: true},
		"nothing.csv": {Inputs: []string{"nothing.csv"}},
		"loss":        {Links: []string{"loss=5"}},
		"colour":      {Options: `{"colour":1}`},
	} {
		if c.Game.New == nil {
			c.Game = arena.Game
		}
		if _, err := lab.Compare(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lab.Compare(ctx, lab.Config{Game: arena.Game}); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}

// With -plots it plays in full, and writes the pictures of docs/concepts/schemes.md.
func TestPlots(t *testing.T) {
	c := lab.Config{Seed: 1}
	if *plots == "" {
		c.Players, c.Duration, c.Modes = 2, 2*time.Second, only(zones.Lockstep)
	}
	all, err := compare(t, c).Plots(t.Context())
	if err != nil || len(all) != 7 {
		t.Fatalf("%d plots, %v", len(all), err)
	}
	for _, p := range all {
		if *plots != "" && slices.Contains([]string{"remote", "sweep-response", "sweep-remote", "outage"}, p.Name) {
			if err := os.WriteFile(filepath.Join(*plots, "lab-"+p.Name+".svg"), []byte(p.SVG), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// BenchmarkSpeed says how many times faster than real time 8 players play, with the audit included.
func BenchmarkSpeed(b *testing.B) {
	for _, c := range []lab.Config{{Modes: only(zones.Bucket)}, {Modes: only(zones.Timewarp)}, {Modes: only(zones.Trailing)},
		{Modes: only(zones.Lockstep)}, {Modes: only(zones.Timewarp), StateReplication: true}} {
		c.Game, c.Options, c.Players, c.Duration = arena.Game, `{"frags":0}`, 8, time.Minute
		b.Run(string(c.Modes[0])+map[bool]string{true: "-state"}[c.StateReplication], func(b *testing.B) {
			for b.Loop() {
				if r, err := lab.Compare(b.Context(), c); err != nil || r.Err() != nil {
					b.Fatal(r, err)
				}
			}
			b.ReportMetric(float64(b.N)*c.Duration.Seconds()/b.Elapsed().Seconds(), "x-real-time")
		})
	}
}

func TestAGameThatEndsIsNotHeldAgainstAScheme(t *testing.T) {
	r, err := lab.Compare(t.Context(), lab.Config{Game: arena.Game, Options: `{"seconds":3}`, Duration: 10 * time.Second, Modes: only(zones.Trailing)})
	if err != nil {
		t.Fatal(err)
	}
	if r.Runs[0].DropReasons["ended"] == 0 {
		t.Fatal("nobody acted after the end")
	}
	if text := r.String(); !strings.Contains(text, "it drops 0 of") || !strings.Contains(text, "The game ended after 3") {
		t.Error(text)
	}
}
