// Package client connects a player to a tickmesh match over UDP. It does client-side prediction,
// resends each action until it is final, and reconnects when a node dies or the player's address
// changes.
//
// A game's backend gets a token from match.join, and hands it to the player's program, which calls
// [Connect]. Each pass of the game's loop then calls [Client.Input], and [Client.View] or
// [Client.State]. In a match of many zones the client follows its player from one to the next.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/player"
	"github.com/tickmesh/tickmesh/internal/storage/modulecache"
	"github.com/tickmesh/tickmesh/internal/transport/connection"
	"github.com/tickmesh/tickmesh/internal/wasm"
)

// Options configures a client.
//
// The callbacks run one at a time and in order, on a goroutine of the client, and may start before
// Connect returns. They may call the client. Any of them may be nil.
type Options struct {
	// Games are the games that the client can play. A match of any other game or version refuses it. If
	// Games is empty, the client can join any match. It then runs the WebAssembly module that the match
	// offers its players, if there is one, and otherwise does not run the game.
	Games []game.Game
	// ModuleDir is the folder in which the last 16 modules are kept. The default is tickmesh/modules in
	// [os.UserCacheDir].
	ModuleDir string
	// NoModules keeps the client from fetching and running a module.
	NoModules bool
	// OnEvent gets each key event once and in order, and cosmetic events.
	OnEvent func(Event)
	// OnOutcome gets the outcome of each action, once.
	OnOutcome func(Outcome)
	// OnDesync gets a tick at which the client's state differed from the zone's. The client reloads the
	// state by itself, but a desync shows that the game is not deterministic.
	OnDesync func(game.Tick)
	// RematchWait keeps a client connected for up to so long after the match's end, at most 10 minutes. If the
	// backend calls match.rematch by then, the client calls OnRematch and plays the new match, with its controls
	// released. Until then its actions are refused as Ended. Without it, the end of the match ends the client.
	RematchWait time.Duration
	OnRematch   func()
	// Listen opens a socket, for the connection and for each attempt to reconnect. The client
	// closes it. Its addresses are *net.UDPAddr. The default is UDP on a free port.
	Listen func() (net.PacketConn, error)
}

// Client is one player in one match. It is safe for concurrent use.
type Client struct {
	conn *connection.Conn
	done chan struct{}
}

func init() { connection.Of = func(c any) *connection.Conn { return c.(*Client).conn } }

// Connect uses a token from match.join, and returns once the player has the match's state. The
// match may not have started. The context bounds only the call. A refusal is an [*Error].
func Connect(ctx context.Context, token []byte, o Options) (*Client, error) {
	if o.RematchWait < 0 || o.RematchWait > protocol.MaxRematchWait {
		return nil, &Error{Invalid, fmt.Sprintf("RematchWait: %v is not from 0s to %v", o.RematchWait, protocol.MaxRematchWait)}
	}
	n := newNotices(o)
	config := connection.Config{Games: o.Games, Hooks: n.hooks(), Listen: o.Listen, Received: n.check, Ended: n.end, RematchWait: o.RematchWait}
	if !o.NoModules {
		config.Modules = cmp.Or(modulecache.Folder(o.ModuleDir), modulecache.Default())
	}
	conn, err := connection.Dial(ctx, token, config)
	if err != nil {
		return nil, public(err)
	}
	return &Client{conn, n.done}, nil
}

// ActionID counts a client's actions from 1.
type ActionID uint64

// Input sets the controls, which hold until they are set again. Call it as often as you like: if they
// have not changed, it sends nothing and returns 0. Data is at most 64 bytes.
func (c *Client) Input(controls game.Controls) (ActionID, error) {
	return c.act(func(s *player.Session, now time.Duration) (uint64, error) { return s.Input(now, controls) })
}

// Command sends a one-off action of at most 1,000 bytes. It is executed once, or reported as dropped.
func (c *Client) Command(data []byte) (ActionID, error) {
	return c.act(func(s *player.Session, now time.Duration) (uint64, error) { return s.Command(now, data, false) })
}

// KeyCommand is Command with game.Command.Key set, which asks the game for a key event.
func (c *Client) KeyCommand(data []byte) (ActionID, error) {
	return c.act(func(s *player.Session, now time.Duration) (uint64, error) { return s.Command(now, data, true) })
}

func (c *Client) act(issue func(*player.Session, time.Duration) (uint64, error)) (ActionID, error) {
	var id uint64
	var err error
	c.conn.Do(func(m *connection.Machine, now time.Duration) { id, err = issue(m.Session, now) })
	switch {
	case errors.Is(err, player.ErrBacklog):
		return 0, &Error{Busy, err.Error()}
	case errors.Is(err, player.ErrIntermission):
		return 0, &Error{Ended, err.Error()}
	case errors.Is(err, player.ErrOver):
		if ended := c.Err(); ended != nil {
			return 0, ended
		}
		return 0, &Error{Removed, "the player is leaving"}
	case err != nil:
		return 0, &Error{Invalid, err.Error()}
	}
	return ActionID(id), nil
}

// EndTurn ends the player's turn in a turn-based match. The tick runs once all players have done so.
func (c *Client) EndTurn() {
	c.conn.Do(func(m *connection.Machine, _ time.Duration) { m.Session.EndTurn() })
}

// State calls f with the game's state, predicted to include the player's own actions. It returns false
// without calling f if the client does not run the game.
//
// The client is locked while f runs, so copy what you need and draw afterwards. f must not change the
// state, keep it, or call the client.
func (c *Client) State(f func(game.State, game.Tick)) (ok bool) {
	c.conn.Do(func(m *connection.Machine, now time.Duration) {
		defer func() {
			if cause := recover(); wasm.IsFailure(cause) { // f has called a module
				m.Session.Abandon(now, protocol.Refuse(protocol.GameFailed, fmt.Sprint(cause)))
			} else if cause != nil {
				panic(cause)
			}
		}()
		state, tick := m.Session.State(now)
		if ok = state != nil; ok {
			f(state, tick)
		}
	})
	return ok
}

// Time returns the match time, and whether it is known. It is negative during the countdown to the
// start. It runs backwards only when Info.Epoch or Info.Zone changes.
func (c *Client) Time() (t time.Duration, ok bool) {
	c.conn.Do(func(m *connection.Machine, now time.Duration) { t, ok = m.Session.Time(now) })
	return t, ok
}

// Leave gives up the seat after the pending actions, and waits until that is final. The client ends
// even if Leave returns an error.
func (c *Client) Leave(ctx context.Context) error { return public(c.conn.Leave(ctx)) }

// Close ends the client at once. The seat is held for a minute, so the player can come back to it
// with a new token. It always returns nil.
func (c *Client) Close() error {
	c.conn.Close()
	return nil
}

// Done is closed when the client has ended, and the last callback has returned.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err returns an [*Error] that says why the client has ended, or nil if it has not.
func (c *Client) Err() error {
	if err := c.conn.Err(); err != nil {
		return public(err)
	}
	return nil
}
