//go:build linux

// Command bench measures what a player costs: on tickmesh as users run it, on Colyseus, and on a
// bare encrypted UDP loop, which is the floor. Run it from the repository's root.
package main

import (
	"context"
	"os"
	"os/signal"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
)

// Load is what every contestant gets: matches of 8 players.
type Load struct {
	Players  int           `default:"400" help:"A multiple of the size of a match."`
	Duration time.Duration `default:"10s" help:"How long each run is measured."`
	Inputs   []string      `type:"existingfile" placeholder:"FILE" help:"Recorded controls for tickmesh's bots (default: a model of a player)."`
}

const matchSize = 8

// Result is one run.
type Result struct {
	CPU    float64 `json:"cpu_us_per_player_s"`
	Memory float64 `json:"added_kb_per_player"`
	Down   float64 `json:"down_bytes_per_player_s"`
	P99    float64 `json:"confirm_p99_ms"`
	Hz     float64 `json:"updates_per_player_s"`

	PacketsUp   float64 `json:"packets_up_per_player_s"`
	PacketsDown float64 `json:"packets_down_per_player_s"`
	WakeUps     float64 `json:"wake_ups_per_player_s"`

	// Of tickmesh alone.
	RemoteP99    float64 `json:"remote_p99_ms,omitempty"`
	OnTime       float64 `json:"ticks_within_5ms_percent,omitempty"`
	Allocations  float64 `json:"allocations_per_player_s,omitempty"`
	Allocated    float64 `json:"allocated_bytes_per_player_s,omitempty"`
	Repeated     float64 `json:"ticks_executed_again_per_player_s,omitempty"`
	Messages     float64 `json:"nats_messages_per_player_s,omitempty"`
	MessageBytes float64 `json:"nats_bytes_per_player_s,omitempty"`
	Appends      float64 `json:"appends_per_player_s,omitempty"`
	Journal      float64 `json:"disk_bytes_per_player_s,omitempty"`
	NetCPU       float64 `json:"cpu_less_idle_us_per_player_s,omitempty"`
	BotCPU       float64 `json:"bots_cpu_us_per_player_s,omitempty"`
	Elsewhere    int     `json:"players_on_another_node,omitempty"`
	IdleCPU      float64 `json:"idle_cpu_percent_per_node,omitempty"`
}

// held reports whether the players got their ticks. A server that falls behind spends less on each
// player-second, so such a run does not count.
func (r Result) held(tick time.Duration) bool { return r.Hz >= 0.97/tick.Seconds() }

func main() {
	serveIfAsked()
	for _, name := range []string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "NODE_OPTIONS"} { // the servers run with their defaults
		_ = os.Unsetenv(name)
	}
	var cli struct {
		Compare  compareCmd  `cmd:"" default:"withargs" help:"Run tickmesh, Colyseus and the floor in turn, and print the ratios."`
		Run      runCmd      `cmd:"" help:"Run tickmesh alone, in any shape, and print each measurement as JSON."`
		Scale    scaleCmd    `cmd:"" help:"Print what a player costs on three nodes, against one."`
		Idle     idleCmd     `cmd:"" help:"Print what an idle node costs among 12, against among 3."`
		Growth   growthCmd   `cmd:"" help:"Print what a player costs on one node, from few players to many."`
		Age      ageCmd      `cmd:"" help:"Print what a player costs in a young match and in an old one."`
		Modules  modulesCmd  `cmd:"" help:"Print what a player costs with arena as a WebAssembly module, against compiled in."`
		PGO      pgoCmd      `cmd:"" name:"pgo" help:"Collect a profile for profile-guided optimization, and compare builds with and without it."`
		Overload overloadCmd `cmd:"" help:"Offer a node three times what it can run, and check those whom it admits."`
		Floor    floorCmd    `cmd:"" hidden:""`
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	parsed := kong.Parse(&cli, kong.BindTo(ctx, (*context.Context)(nil)))
	parsed.FatalIfErrorf(parsed.Run())
}

func pause(ctx context.Context, d time.Duration) error {
	retry.Sleep(ctx, d)
	return context.Cause(ctx)
}
