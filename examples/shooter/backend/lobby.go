package main

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"time"
)

// A ticket's id becomes part of a subject, and the game shows 32 bytes of a name.
var word = regexp.MustCompile(`^[\w-]{1,32}$`)

type ticket struct{ Status, Match, Detail string }

// play returns a player's seat, or nothing if it is still waiting. The caller then asks again with the same ticket.
func (b backend) play(ctx context.Context, query func(string) string) (json.RawMessage, error) {
	id, player, hero := query("ticket"), query("player"), query("hero")
	if !word.MatchString(id) || !word.MatchString(player) {
		return nil, &refusal{"invalid", "a player's name and a ticket are 1 to 32 of A-Z a-z 0-9 _ -"}
	}
	if seat, err := b.rejoin(ctx, player); seat != nil || err != nil {
		return seat, err
	}
	t, err := b.queue(ctx, id, player, hero)
	switch {
	case err != nil || t.Status == "waiting":
		return nil, err
	case t.Status != "matched":
		return nil, &refusal{t.Status, cmp.Or(t.Detail, "the ticket is "+t.Status)}
	}
	return b.join(ctx, t.Match, player)
}

// queue enters a ticket, and waits a while for its outcome. Entering it again gives an outcome that was missed.
func (b backend) queue(ctx context.Context, id, player, hero string) (ticket, error) {
	outcomes, err := b.nc.SubscribeSync("tickmesh.ticket." + id)
	if err != nil {
		return ticket{}, err
	}
	defer func() { _ = outcomes.Unsubscribe() }() // it fails only on a closed connection
	t, err := call[ticket](ctx, b.nc, "queue.enter", object{
		"ticket": id, "game": "shooter", "teams": 2, "team_size": 3,
		"party":    []object{{"player": player, "data": []byte(hero)}},
		"settings": object{"start_timeout": "30s"},
	})
	if err == nil && t.Status == "waiting" {
		if outcome, missed := outcomes.NextMsg(5 * time.Second); missed == nil {
			err = json.Unmarshal(outcome.Data, &t)
		}
	}
	return t, err
}

func (b backend) join(ctx context.Context, match, player string) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, b.nc, "match.join", object{"id": match, "player": player})
}

// rejoin returns the seat that a player still has in a match, if any.
func (b backend) rejoin(ctx context.Context, player string) (json.RawMessage, error) {
	list, err := call[struct{ Matches []struct{ ID string } }](ctx, b.nc, "match.list", object{"game": "shooter", "player": player})
	if err != nil || len(list.Matches) == 0 {
		return nil, err
	}
	seat, err := b.join(ctx, list.Matches[0].ID, player)
	if err != nil && !passing(err) { // the list can be a moment behind
		return nil, nil
	}
	return seat, err
}

func (b backend) cancel(ctx context.Context, query func(string) string) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, b.nc, "queue.cancel", object{"ticket": query("ticket")})
}

// rematch starts the next match for the first player who asks.
func (b backend) rematch(ctx context.Context, query func(string) string) (json.RawMessage, error) {
	id := query("match")
	match, err := call[struct{ Status, Nonce string }](ctx, b.nc, "match.get", object{"id": id})
	if err == nil && match.Status == "ended" {
		_, err = call[struct{}](ctx, b.nc, "match.rematch", object{"id": id, "nonce": match.Nonce})
	}
	return json.RawMessage("{}"), err
}

// end is for an operator. The game gets a last step, and so there is a result.
func (b backend) end(ctx context.Context, query func(string) string) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, b.nc, "match.end", object{"id": query("match")})
}
