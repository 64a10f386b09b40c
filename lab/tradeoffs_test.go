package lab_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/lab"
	"github.com/tickmesh/tickmesh/zones"
)

const fast, slow = "rtt=40ms,jitter=2ms", "rtt=400ms,jitter=2ms"

func TestOneSlowPeerSlowsEveryoneOnlyInLockstep(t *testing.T) {
	c := lab.Config{Players: 4, Duration: 15 * time.Second, Links: []string{fast}}
	without := compare(t, c)
	c.Links = []string{fast, fast, fast, slow}
	with := compare(t, c)
	for i, r := range with.Runs {
		a, b := without.Runs[i].Latency, r.PerLink[0].Latency
		response, confirm := b.Response.P95-a.Response.P95, b.Confirm.P95-a.Confirm.P95
		if r.Mode == zones.Lockstep && (response < 150 || confirm < 150) || r.Mode != zones.Lockstep && (response > 3 || confirm > 3) {
			t.Errorf("%s: the others' response is %.0f ms slower, and their confirmation %.0f ms", r.Mode, response, confirm)
		}
	}
	if a := with.Advice; without.Advice.Mode != zones.Bucket || without.Advice.TooClose != nil || a.Mode == zones.Lockstep || len(a.Reasons) != 4 {
		t.Errorf("the advice is %+v, and with the slow peer %+v", without.Advice, a)
	}
}

// Which commands classic bucket drops is checked one by one in package sim.
func TestTheDefaultBucketDropsNothingWhereTheClassicDoes(t *testing.T) {
	c := lab.Config{Modes: only(zones.Bucket), Players: 4, Duration: 15 * time.Second, Links: []string{"rtt=200ms,jitter=40ms,loss=5%"}}
	if r := compare(t, c).Runs[0]; r.Commands.Dropped > 0 {
		t.Errorf("the default: %+v", r.Commands)
	}
	c.Zone = zones.Config{Playout: 120 * ms, DropLate: true}
	if r := compare(t, c).Runs[0]; r.DropReasons["late"] < r.Commands.Issued/20 {
		t.Errorf("the classic: %+v", r.Commands)
	}
}

func TestTimewarpsSnapshotsGrowWithTheWindowAndTrailingsDoNot(t *testing.T) {
	for _, window := range []time.Duration{200 * ms, 400 * ms, 800 * ms} {
		r := compare(t, lab.Config{Modes: only(zones.Timewarp, zones.Trailing), Zone: zones.Config{Window: window},
			Players: 2, Duration: 5 * time.Second, Links: []string{fast, "rtt=1700ms"}})
		if timewarp, trailing := r.Runs[0].Snapshots.States, r.Runs[1].Snapshots.States; timewarp != int(window/(40*ms))+2 || trailing != 4 {
			t.Errorf("with a window of %v timewarp keeps %d states, and trailing %d", window, timewarp, trailing)
		}
	}
}

// standing is arena with no velocities in its view, so that a client can only show the last known position.
type standing struct{ game.State }

func (s standing) View(dst []game.Entity) []game.Entity {
	dst = s.State.(game.Viewer).View(dst)
	for i := range dst {
		dst[i].Vel = game.Vec{}
	}
	return dst
}

func exact() game.Game {
	g := arena.Game
	g.Reckoning = game.Reckoning{}
	return g
}

func TestDeadReckoningHalvesThePositionError(t *testing.T) {
	c := lab.Config{Game: exact(), Modes: only(zones.Bucket), StateReplication: true, Duration: 30 * time.Second,
		Links: []string{"rtt=60ms,jitter=5ms,loss=10%"}}
	with := compare(t, c).Runs[0].PositionError.Drawn
	c.Game.New = func(setup game.Setup) (game.State, error) {
		state, err := arena.Game.New(setup)
		return standing{state}, err
	}
	if without := compare(t, c).Runs[0].PositionError.Drawn; with > without/2 {
		t.Errorf("the error is %.1f with dead reckoning, and %.1f without", with, without)
	}
}

func TestThresholdsHalveTheEntityUpdates(t *testing.T) {
	c := lab.Config{Modes: only(zones.Timewarp), StateReplication: true, Duration: 30 * time.Second}
	with := compare(t, c).Runs[0].EntityUpdates
	c.Game = exact()
	without := compare(t, c).Runs[0].EntityUpdates
	t.Log(with, " against ", without)
	if with == 0 || with > without/2 {
		t.Errorf("%d entities are sent with thresholds, and %d without", with, without)
	}
}

// stalling writes a model of a mobile link, which stalls for 2 s and for 7 s and then delivers all.
func stalling(t *testing.T) string {
	var text strings.Builder
	text.WriteString("t_ms,up_ms,down_ms\n")
	for at := 0; at < 30_000; at += 50 {
		delay := 12
		for _, stall := range [][2]int{{300, 2300}, {12_000, 19_000}} {
			if at >= stall[0] && at < stall[1] {
				delay += stall[1] - at
			}
		}
		fmt.Fprintf(&text, "%d,%d,%d\n", at, delay, delay)
	}
	name := filepath.Join(t.TempDir(), "stalling.csv")
	if err := os.WriteFile(name, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestNoHonestPlayerIsReported(t *testing.T) {
	links, c := files(t, "links"), lab.Config{Duration: 2 * time.Minute}
	if links == nil {
		links, c = []string{stalling(t), "rtt=600ms,jitter=300ms,loss=25%,dup=10%"}, lab.Config{Players: 3, Duration: 30 * time.Second}
	}
	for _, l := range links {
		for _, c.StateReplication = range []bool{false, true} {
			c.Links = []string{l}
			result := compare(t, c)
			for _, r := range result.Runs {
				if r.Mode == result.Advice.Mode && r.Stalled > 2000 {
					t.Errorf("%s is advised on %s, where it stalls for %.0f ms", r.Mode, l, r.Stalled)
				}
				if len(r.Cheats) > 0 || r.Commands.Executed == 0 {
					t.Errorf("%s on %s: %v, %+v", r.Mode, l, r.Cheats, r.Commands)
				}
			}
		}
	}
}
