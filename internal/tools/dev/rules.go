package dev

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

func (p *project) build(ctx context.Context) ([]byte, error) {
	return toolchain.Build(ctx, filepath.Join(p.Dir, rulesDir), toolchain.Options{Warn: p.Say})
}

// load puts the result of a build into play. After an error, the old rules play on.
func (p *project) load(ctx context.Context, module []byte, err error) {
	if err == nil && !bytes.Equal(module, p.module) {
		err = p.replace(ctx, module)
	} else if err != nil {
		err = fmt.Errorf("the rules do not build: %w", err)
	}
	if ctx.Err() == nil {
		p.report(rulesDir, err)
	}
}

// replace pushes a module, and moves every match to it. Each build has a version of its own, whatever its source
// says, because a version can never mean other bytes.
func (p *project) replace(ctx context.Context, module []byte) error {
	p.builds++
	old := p.rules
	var upgradesFrom []string
	if old.Game != "" {
		upgradesFrom = []string{old.Version}
	}
	code := wasm.WithVersion(module, fmt.Sprint("dev-", p.builds), upgradesFrom)
	pushed, err := p.api.Push(ctx, api.Module{Code: code, Public: true})
	if api.Code(err) == protocol.Full {
		return fmt.Errorf("the store is full after %d builds: restart `dev`", p.builds-1)
	} else if err != nil {
		return fmt.Errorf("the cluster refuses the rules: %w", err)
	}
	p.mu.Lock()
	p.rules = pushed.GameRef
	p.mu.Unlock()
	p.module = module
	if old.Game == "" {
		p.Say("loaded %s as version %s", pushed.Game, pushed.Version)
		p.reloadPages()
		return nil
	}
	err = p.moveMatches(ctx, pushed.GameRef)
	_, removeErr := p.api.RemoveGame(ctx, old)
	return errors.Join(err, removeErr)
}

// moveMatches upgrades each match whose state still loads, and ends the others, whose pages then join a new one.
func (p *project) moveMatches(ctx context.Context, to api.GameRef) error {
	upgraded, ended := 0, 0
	for list := (api.List{}); ; {
		page, err := p.api.List(ctx, list)
		if err != nil {
			return err
		}
		for _, m := range page.Matches {
			_, why := p.api.Upgrade(ctx, api.Upgrade{ID: m.ID, Version: to.Version})
			if why == nil {
				upgraded++
				continue
			}
			p.Say("the match %s cannot go on under the new rules, so its players get a new one: %v", m.ID, why)
			if _, err := p.api.End(ctx, m.ID); err != nil {
				return err
			}
			ended++
		}
		if list.After = page.Next; page.Next == "" {
			break
		}
	}
	if ended > 0 || upgraded == 0 {
		p.reloadPages()
	}
	p.Say("loaded %s as version %s; matches upgraded: %d, ended: %d", to.Game, to.Version, upgraded, ended)
	return nil
}

// reportPanics shows why the rules have ended a match.
func (p *project) reportPanics() error {
	_, err := p.api.Conn.Subscribe("tickmesh.event.*.ended", func(m *nats.Msg) {
		var event struct{ Match, Reason, Detail string }
		if json.Unmarshal(m.Data, &event) == nil && event.Reason == "panic" {
			p.report(rulesDir, fmt.Errorf("the match %s ended in a panic: %s", event.Match, event.Detail))
		}
	})
	return err
}
