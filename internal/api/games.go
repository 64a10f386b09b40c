package api

import (
	"context"
	"slices"
	"time"

	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
)

// The subjects of the registry. Those under tickmesh.deploy need a deployer's credentials, or the secret.
const (
	GameList   = "tickmesh.api.game.list"
	GameUpload = "tickmesh.deploy.game.upload"
	GamePush   = "tickmesh.deploy.game.push"
	GameRemove = "tickmesh.deploy.game.remove"
)

// Upload is the request of game.upload.
type Upload struct {
	Data []byte `json:"data"` // one part of a module
}

// Uploaded is the reply to game.upload.
type Uploaded struct {
	Part string `json:"part"` // its SHA-256
}

// Push is the request of game.push. Players get a module only with Public or ClientParts.
type Push struct {
	Parts       []string `json:"parts"`
	Public      bool     `json:"public,omitempty"`
	ClientParts []string `json:"client_parts,omitempty"`
}

// GameRef is the request of game.remove.
type GameRef struct {
	Game    string `json:"game"`
	Version string `json:"version"`
}

// GameFilter is the request of game.list.
type GameFilter struct {
	Game string `json:"game,omitempty"`
}

// GameVersion is the reply to game.push and game.remove.
type GameVersion struct {
	GameRef
	Status       string    `json:"status"`            // available, removed or compiled_in
	Default      bool      `json:"default,omitempty"` // new matches get it unless they name a version
	Module       string    `json:"module,omitempty"`  // its SHA-256
	Size         int       `json:"size,omitempty"`
	Client       string    `json:"client,omitempty"` // what players get: none, module or separate
	UpgradesFrom []string  `json:"upgrades_from,omitempty"`
	Pushed       time.Time `json:"pushed,omitzero"`
	Nodes        int       `json:"nodes"`   // that can run it
	Matches      int       `json:"matches"` // that do
}

// Games is the reply to game.list.
type Games struct {
	Games []GameVersion `json:"games"`
}

// Module is what Client.Push sends.
type Module struct {
	Code   []byte
	Public bool   // players may fetch Code
	Client []byte // or else this one
}

// pushWithin bounds the tries of one Client.Push.
const pushWithin = 3 * time.Minute

// Push uploads a module and calls game.push, and tries again while the cluster is busy or slow.
func (c Client) Push(ctx context.Context, m Module) (pushed GameVersion, err error) {
	ctx, cancel := context.WithTimeout(ctx, pushWithin)
	defer cancel()
	answered := false
	again := retry.Policy{Every: 250 * time.Millisecond, If: func(err error) bool {
		return Transient(err) && (answered || Code(err) != protocol.Unavailable) // no node at all is no reason to wait
	}}
	upload := func(module []byte) (parts []string, err error) {
		for part := range slices.Chunk(module, registry.MaxPart) {
			var reply Uploaded
			err := again.Do(ctx, func() (err error) {
				reply, err = call[Uploaded](ctx, c, GameUpload, Upload{part})
				return err
			})
			if err != nil {
				return nil, err
			}
			parts, answered = append(parts, reply.Part), true
		}
		return parts, nil
	}
	r := Push{Public: m.Public}
	if r.Parts, err = upload(m.Code); err != nil {
		return pushed, err
	}
	if r.ClientParts, err = upload(m.Client); err != nil {
		return pushed, err
	}
	err = again.Do(ctx, func() (err error) {
		pushed, err = call[GameVersion](ctx, c, GamePush, r)
		return err
	})
	return pushed, err
}

// RemoveGame calls game.remove.
func (c Client) RemoveGame(ctx context.Context, r GameRef) (GameVersion, error) {
	return call[GameVersion](ctx, c, GameRemove, r)
}

// Games calls game.list.
func (c Client) Games(ctx context.Context) (Games, error) {
	return call[Games](ctx, c, GameList, GameFilter{})
}
