package api

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game/relay"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A backend may copy the settings of a reply into its next match.create.
func TestAMatchsSettingsMakeTheSameMatch(t *testing.T) {
	for _, request := range []string{
		`{}`,
		`{"mode":"bucket","playout":"80ms","late":"drop","replication":"state","budget":2000}`,
		`{"mode":"bucket","min_players":0,"max_players":3,"seed":9,"idle_timeout":"1h"}`,
		`{"mode":"trailing","delays":["0s","50ms","300ms"]}`,
		`{"mode":"lockstep"}`,
		`{"mode":"lockstep","turns":true}`,
	} {
		s := Settings{Game: "g"}
		if err := json.Unmarshal([]byte(request), &s); err != nil {
			t.Fatal(err)
		}
		want := must(s.Spec())
		if got, err := settingsOf(want).Spec(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v; want %v", request, got, err, want)
		}
	}
}

func TestFitGame(t *testing.T) {
	duel := relay.Game
	duel.MaxPlayers = 2
	if spec := must(Settings{Game: "relay"}.Spec()); FitGame(duel, spec, nil) != nil || spec.MaxPlayers != 2 {
		t.Errorf("by default a game for two has %d seats", spec.MaxPlayers)
	}
	for _, s := range []Settings{{Game: "relay", MaxPlayers: new(3)}, {Game: "relay", MinPlayers: new(3)}} {
		if FitGame(duel, must(s.Spec()), nil) == nil {
			t.Errorf("a game for two took %s", must(json.Marshal(s)))
		}
	}
}

func TestClientTellsFailuresApart(t *testing.T) {
	s := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true}))
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	c := Client{must(nats.Connect("", nats.InProcessServer(s), nats.Timeout(time.Minute)))}
	defer c.Conn.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(c.Conn.Subscribe(MatchGet, func(m *nats.Msg) { _ = m.Respond(m.Data) }))
	must(c.Conn.Subscribe(MatchEnd, func(m *nats.Msg) { _ = m.Respond([]byte(`{"error":{"code":"not_found","message":"no"}}`)) }))
	must(c.Conn.Subscribe(MatchList, func(*nats.Msg) { cancel() }))

	if m, err := c.Get(ctx, "m"); err != nil || m.ID != "m" {
		t.Errorf("an answer: %+v, %v", m, err)
	}
	if _, err := c.End(ctx, "m"); !reflect.DeepEqual(err, &Error{Code: "not_found", Message: "no"}) || Transient(err) {
		t.Errorf("a refusal: %v", err)
	}
	_, err := c.Status(ctx)
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != "unavailable" || !Transient(err) {
		t.Errorf("no node: %v", err)
	}
	if _, err := c.List(ctx, List{}); !errors.Is(err, context.Canceled) || Transient(err) {
		t.Errorf("a caller who gives up: %v", err)
	}
}
