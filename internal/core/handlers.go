package core

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/encoding/lenient"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// maxRequest is the largest request, in bytes.
const maxRequest = 64 << 10

// A Handler answers one kind of request. The traceparent is for passing on.
type Handler func(ctx context.Context, traceparent string, body []byte) (any, error)

// Handlers returns the API, by subject.
func (c *Core) Handlers() map[string]Handler {
	return map[string]Handler{
		api.MatchCreate: handle(c.Matches.Create), api.MatchGet: handle(c.Matches.Get), api.MatchList: handle(c.Matches.List),
		api.MatchCommand: handle(c.Matches.Command), api.MatchKick: handle(c.Matches.Kick), api.MatchEnd: handle(c.Matches.End),
		api.MatchUpgrade: handle(c.Matches.Upgrade), api.GameList: handle(c.Games.List),
		api.GameUpload: handle(c.Games.Upload), api.GamePush: handle(c.Games.Push), api.GameRemove: handle(c.Games.Remove),
		api.MatchStart: handle(c.Matches.Start), api.MatchRematch: handle(c.Matches.Rematch),
		api.MatchReplay: handle(c.Replays.Chunk),
		api.MatchJoin:   handle(c.Seats.Join), api.MatchWatch: handle(c.Seats.Watch),
		api.QueueEnter: handle(c.Tickets.Enter), api.QueueGet: handle(c.Tickets.Get), api.QueueCancel: handle(c.Tickets.Cancel),
		api.ClusterStatus: handle(c.Admin.Status), api.NodeDrain: handle(c.Admin.Drain), api.ClusterRebalance: handle(c.Admin.Rebalance),
	}
}

// Handle makes a Handler of a function, for a request that needs more of the node than its Core.
func Handle[Request, Reply any](answer func(context.Context, string, Request) (Reply, error)) Handler {
	return handle(answer)
}

func handle[Request, Reply any](answer func(context.Context, string, Request) (Reply, error)) Handler {
	return func(ctx context.Context, traceparent string, body []byte) (any, error) {
		var request Request
		if err := decode(body, &request); err != nil {
			return nil, api.Errorf(protocol.Invalid, "%v", err)
		}
		return answer(ctx, traceparent, request)
	}
}

// embedded takes out of a field's path the structs that have no name in JSON.
var embedded = strings.NewReplacer("Settings.", "", "Scheme.", "", "Waits.", "")

func decode(body []byte, request any) error {
	limit := maxRequest
	if _, part := request.(*api.Upload); part {
		limit = maxUpload
	}
	if len(body) > limit {
		return fmt.Errorf("the request has %d bytes, and the limit is %d", len(body), limit)
	}
	if err := lenient.CheckStrings(body); err != nil {
		return fmt.Errorf("the request %w", err)
	}
	// The numbers of the options too, which a game may read with any decoder.
	err := lenient.Decode(lenient.Integers(body), request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%s: a JSON %.40s does not fit here; %s", embedded.Replace(wrong.Field), wrong.Value, wanted(wrong.Type))
	}
	_, notBase64 := errors.AsType[base64.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF): // an empty request has no fields
		return nil
	case errors.Is(err, lenient.ErrTrailing):
		return errors.New("the request goes on after its JSON object")
	case notBase64:
		return fmt.Errorf("data: %w", err)
	case err != nil:
		return fmt.Errorf("the request is not the JSON object that it should be: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return checkNotRounded(request)
}

// rounded matches what Lua, JavaScript, Python, C#, Java and GDScript make of a long number that went through a float.
var rounded = regexp.MustCompile(`^-?([1-9]([eE]\+|\.\d+[eE]\+?)\d{2,3}|(9\d{15}|[1-9]\d{16,})\.0+)$`)

// checkNotRounded refuses a name that many different ids would share.
func checkNotRounded(request any) error {
	switch r := request.(type) {
	case *api.Join:
		return cmp.Or(checkDigits("player", r.Player), checkDigits("team", r.Team))
	case *api.Enter:
		for i, p := range r.Party {
			if err := checkDigits(fmt.Sprintf("party[%d].player", i), p.Player); err != nil {
				return err
			}
		}
	case *api.List:
		return checkDigits("player", r.Player)
	case *api.Command:
		return checkDigits("key", r.Key)
	case *api.Create:
		return checkDigits("key", r.Key)
	}
	return nil
}

func checkDigits(field, name string) error {
	if rounded.MatchString(name) {
		return fmt.Errorf("%s: %.40q is a number that has lost digits in a float; keep such an id as a string throughout", field, name)
	}
	return nil
}

func wanted(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "give a string"
	case reflect.Bool:
		return "give true or false"
	case reflect.Slice:
		return "give an array, or base64 for data"
	case reflect.Float64:
		return "give a number"
	case reflect.Struct, reflect.Map:
		return "give an object"
	case reflect.Uint64:
		return "give a whole number from 0, and one that a float cannot hold as a string of digits"
	}
	return "give a whole number"
}
