//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/tickmesh/tickmesh/internal/transport/ports"
)

const colyseusDir = "bench/colyseus"

func installColyseus(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--loglevel=error")
	cmd.Dir, cmd.Stderr = colyseusDir, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("npm install in %s: %w", colyseusDir, err)
	}
	return nil
}

// runColyseus measures Colyseus with 16-bit fields, which is its smallest state.
func runColyseus(ctx context.Context, load Load) (Result, error) {
	free, release, err := ports.Reserve(1)
	if err != nil {
		return Result{}, err
	}
	defer release()
	cmd := exec.CommandContext(ctx, "node", "load.mjs", strconv.Itoa(load.Players), strconv.Itoa(int(load.Duration.Seconds())))
	cmd.Dir, cmd.Stderr, cmd.Env = colyseusDir, os.Stderr, append(os.Environ(), "INT16=1", "PORT="+free[0])
	out, err := cmd.Output()
	if err != nil {
		return Result{}, fmt.Errorf("colyseus: %w", err)
	}
	var r struct {
		CPU     float64 `json:"cpu_us_per_player_s"`
		RSS     float64 `json:"rss_mb"`
		IdleRSS float64 `json:"idle_rss_mb"`
		Down    float64 `json:"down_bytes_per_player_s"`
		P99     float64 `json:"p99_ms"`
		Hz      float64 `json:"out_hz"`
	}
	err = json.Unmarshal(out, &r)
	return Result{CPU: r.CPU, Memory: (r.RSS - r.IdleRSS) * (1 << 20) / 1000 / float64(load.Players), Down: r.Down, P99: r.P99, Hz: r.Hz}, err
}
