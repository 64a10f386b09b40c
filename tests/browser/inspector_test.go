//go:build browser

package browser

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
)

// lobbies is more than a page of the list.
const lobbies = 52

func TestInspector(t *testing.T) {
	t.Parallel()
	c := operate(t)
	c.create(t, "town", api.Settings{Game: "plaza", Options: []byte(`{"grid": 2}`)})
	c.create(t, "duel", api.Settings{Game: "arena", MinPlayers: new(0), Options: []byte(`{"frags": 0}`), Labels: api.Labels{"map": "dust"}})
	for i := range lobbies {
		c.create(t, fmt.Sprintf("lobby-%02d", i), api.Settings{Game: "relay"})
	}
	stops := []func(){c.bots("town", 8), c.bots("town", 2, "rtt=300ms"), c.bots("duel", 8, "rtt=20ms", "rtt=50ms", "rtt=90ms")}

	t.Run("the token", c.token)
	t.Run("search", c.search)
	t.Run("many zones", c.manyZones)
	t.Run("why a player died", c.death)
	js, err := jetstream.New(c.api.Conn)
	must(t, err)
	nodetest.Insist(t, func(ctx context.Context, name string) (jetstream.Consumer, error) {
		return js.CreateConsumer(ctx, schema.EventStream, jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckExplicitPolicy})
	}, "results")
	t.Run("a phone", c.onAPhone)
	t.Run("a kick, and the seat's next player", c.kick)
	t.Run("an end", c.end)
	for _, stop := range stops {
		stop()
	}
	t.Run("the store and the queue", func(t *testing.T) { c.storeAndQueue(t, js) })
	t.Run("a drain", c.drain)
	t.Run("a loss, and then the quorum's", c.losses)
}

func (c *operated) token(t *testing.T) {
	url := c.nodes["node-1"].inspector
	page := c.open(t, url)
	page.do("fill", "#token", "not hex: ünï")
	page.do("click", "#login button")
	page.shows("#wrong", "only the digits 0 to 9 and the letters a to f")
	for _, route := range []string{"nodes/node-2/drain", "matches/duel/kick", "matches/duel/end"} {
		if got := status(t, "POST", url+"api/"+route, http.Header{"Content-Type": {"application/json"}}); got != http.StatusUnauthorized {
			t.Errorf("without the token, %s gets %d", route, got)
		}
		// This is what a form of another site would send through a proxy that adds the token.
		header := http.Header{"Content-Type": {"text/plain"}, "Authorization": {"Bearer " + c.secret.AdminToken()}}
		if got := status(t, "POST", url+"api/"+route, header); got != http.StatusBadRequest {
			t.Errorf("as a form, %s gets %d", route, got)
		}
	}
}

// lists waits until the list has just these matches.
func (t *tab) lists(want ...string) {
	t.Helper()
	t.until(`[...document.querySelectorAll("#matches td:first-child a")].map((a) => a.textContent).join() === %s`, strings.Join(want, ","))
}

func (c *operated) search(t *testing.T) {
	page := c.desktop(t, "node-1", "")
	page.await("the match with slow players first, with true figures", func() bool {
		rows := page.rows("#matches")
		return len(rows) == 50 && rows[0][0] == "town" && rows[0][4] == "10 of 10" && rows[0][5] != "0" && rows[0][6] != ""
	})
	page.shows("#found", fmt.Sprint(lobbies+2, " matches"))
	page.shows("#totals div", fmt.Sprintf("Matches%din %d zones", lobbies+2, lobbies+1+len(nodetest.Insist(t, c.api.Get, "town").Zones)))
	screenshot(page, "inspector-matches")
	page.do("click", "#pages a")
	page.await("the second page", func() bool { return len(page.rows("#matches")) == lobbies+2-50 })

	page.do("fill", "#find", "LOBBY-5")
	page.lists("lobby-50", "lobby-51")
	page.do("fill", "#find", "map=du")
	page.lists("duel")
	player := nodetest.Insist(t, c.api.Get, "town").Players[9].Player
	page.do("fill", "#find", player)
	page.lists("town")
	page.do("reload")
	page.shows("#matches small", player)
	page.do("fill", "#find", "nobody")
	page.shows("#no-matches", "No running match fits")

	page.visit("/matches?sort=id")
	page.do("click", `#matches a[href="#lobby-48"]`)
	page.shows("#id", "lobby-48")
	page.onScreen("#head")
	page.shows("#curtain", "no entity view")
	page.do("back")
	page.onScreen(`#matches a[href="#lobby-48"]`)
	page.visit("never-made")
	page.shows("#failure", "there is no match never-made")
}

func (c *operated) manyZones(t *testing.T) {
	page := c.desktop(t, "node-2", "#town")
	var slow []string
	page.await("ten players with links of their own, and two of them slow", func() bool {
		slow = nil
		rows := page.rows("#players")
		for _, row := range rows {
			if rtt, err := strconv.ParseFloat(strings.TrimSuffix(row[3], " ms"), 64); err != nil {
				return false
			} else if rtt >= 290 {
				slow = append(slow, row[0])
			}
		}
		return len(rows) == 10 && len(slow) == 2
	})
	page.until(`((lanes) => lanes.length === 10 && lanes.every((lane) => /[1-9]/.test(lane.textContent.split(": ")[1])))
		([...document.querySelectorAll("#timeline p")])`)
	for _, player := range slow {
		page.do("select", "#slow-player", player)
		page.await("the slow commands of "+player+" alone", func() bool { return slices.Equal(slices.Compact(page.column("#slow", "player")), []string{player}) })
	}
	page.do("select", "#slow-player", "")
	page.await("both players' slow commands", func() bool {
		listed := page.column("#slow", "player")
		return slices.Contains(listed, slow[0]) && slices.Contains(listed, slow[1])
	})
	page.await("each zone's node", func() bool {
		var nodes []string
		for _, z := range nodetest.Insist(t, c.api.Get, "town").Zones {
			nodes = append(nodes, z.Node)
		}
		return slices.Equal(page.column("#zones", "node"), nodes)
	})
	page.drawsAvatars()
	wholeScreenshot(page, "inspector-zones")

	page.do("click", "#hold")
	held, shown := fmt.Sprint(page.rows("#slow")), eval[int](page, `+document.querySelector("#shown").textContent`)
	page.until(`+document.querySelector("#shown").textContent > %s`, shown+30)
	if now := fmt.Sprint(page.rows("#slow")); now != held {
		t.Errorf("the paused list has gone from %s to %s", held, now)
	}
	page.do("click", "#hold")
	page.await("the list to go on", func() bool { return fmt.Sprint(page.rows("#slow")) != held })
	page.do("click", "#play") // it goes to the replay of the busiest zone
	page.shows("#position", "tick")
	page.drawsAvatars()
	page.do("click", "#hold")
	where := strings.Fields(page.column("#slow", "tick")[0])
	page.do("click", `#slow tr:first-child [data-label="tick"] a`)
	page.until(`document.querySelector("#zone").value === %s && document.querySelector("#live").ariaPressed === "false"`, where[0])
}

func (c *operated) death(t *testing.T) {
	page := c.desktop(t, "node-1", "#duel")
	page.drawsAvatars()
	page.do("fill", "#event-filter", "death")
	// The last one so far may be from before the page began to look.
	earlier := eval[int](page, `+(document.querySelector("#events button")?.value ?? 0)`)
	var href string
	page.await("a death with a link to a command's trace", func() bool {
		if seq := eval[int](page, `+(document.querySelector("#events button")?.value ?? 0)`); seq > earlier {
			earlier = seq
			eval[any](page, `document.querySelector('#events button[value="' + %s + '"]').click()`, seq)
		}
		href = eval[string](page, `document.querySelector("#deeds a")?.href ?? ""`)
		return href != ""
	})
	page.await("the trace at the collector", func() bool { return c.traced(t, href) })
	named := eval[[]string](page, `[...document.querySelectorAll("#what .person")].map((p) => p.textContent)`)
	if len(named) != 2 || slices.ContainsFunc(page.column("#deeds", "player"), func(p string) bool { return !slices.Contains(named, p) }) {
		t.Errorf("the event names %q, and the commands are %q", named, page.rows("#deeds"))
	}
	page.until(`document.querySelector("#what").textContent.endsWith(document.querySelector("#position").textContent)`)
	page.drawsAvatars()
	page.do("fill", "#event-filter", "")
	eval[any](page, "document.activeElement.blur()")
	page.do("resize", 1280, 1080)
	eval[any](page, "scrollTo(0, 0)")
	screenshot(page, "inspector")

	what := eval[string](page, `document.querySelector("#what").textContent`)
	page.do("reload") // the address leads to the event
	page.shows("#what", what)
	page.do("click", "#everybody")
	page.await("other players' commands", func() bool {
		return slices.ContainsFunc(page.column("#deeds", "player"), func(p string) bool { return !slices.Contains(named, p) })
	})
	page.seeks(30)
	page.do("click", "#back")
	page.shows("#position", "tick 29")
	page.do("click", "#play")
	page.until(`+document.querySelector("#seek").value > 40`)
	page.do("click", "#live")
	page.until(`document.querySelector("#live").ariaPressed === "true"`)
}

func (c *operated) onAPhone(t *testing.T) {
	page := c.logIn(c.phone(t, c.nodes["node-1"].inspector+"#/matches?sort=id"))
	page.shows("#matches td", "lobby-48")
	page.fits()
	screenshot(page, "inspector-phone-matches")
	page.do("tap", `#matches a[href="#lobby-48"]`)
	page.shows("#id", "lobby-48")
	page.onScreen("#head")
	page.visit("duel")
	page.drawsAvatars()
	page.onScreen("#stage")
	page.do("fill", "#event-filter", "death")
	page.do("tap", "#events li:last-child button")
	page.shows("#what", "death")
	page.onScreen("#stage")
	page.fits()
	wholeScreenshot(page, "inspector-phone-match")
	page.do("tap", "#players button")
	page.onScreen("#confirm")
	screenshot(page, "inspector-phone-kick")
	page.do("tap", "#cancel")
	for view, content := range map[string]string{"nodes": "#nodes td", "store": "#streams td", "games": "#games td", "history": "#history li"} {
		page.do("tap", `#views a[href="#/`+view+`"]`)
		page.shows(content, "")
		page.fits()
		screenshot(page, "inspector-phone-"+view)
	}
}

func (c *operated) kick(t *testing.T) {
	const name, reason = `<img id=made src=x>"&amp;`, "<b id=made>too slow</b>"
	c.create(t, "seats", api.Settings{Game: "relay", MinPlayers: new(0), Scheme: api.Scheme{MaxDefer: "10s"}, Labels: api.Labels{"host": name}})
	page := c.desktop(t, "node-1", "#seats")
	slow, seat := c.player(t, "seats", name, 120*time.Millisecond)
	page.await("a slow command", func() bool {
		_, _ = slow.Command([]byte{1}) // a backlog only skips one
		return len(page.rows("#slow")) > 0
	})
	page.do("click", "#players button")
	page.shows("#question", "Kick "+name+"?")
	page.do("click", "#cancel")
	if m := nodetest.Insist(t, c.api.Get, "seats"); len(m.Players) != 1 {
		t.Fatal("the player was kicked without a confirmation")
	}
	page.do("click", "#players button")
	page.do("fill", "#reason", reason)
	page.do("click", "#proceed")
	page.await("the player to be told", func() bool { return slow.Err() != nil })
	if !strings.Contains(slow.Err().Error(), reason) {
		t.Errorf("the player is told %v", slow.Err())
	}
	if _, next := c.player(t, "seats", "Grace", 0); next != seat {
		t.Fatalf("the next player has seat %d, and not %d", next, seat)
	}
	page.shows("#players tr", "Gracenode-")
	if got := slices.Compact(page.column("#slow", "player")); !slices.Equal(got, []string{name}) {
		t.Errorf("the slow commands are now those of %q", got)
	}
	page.shows("#match-history li", "An operator kicked "+name+" from seats, through node-1: "+reason)
	page.shows("#tags", "host="+name)
	page.visit("/matches?search=seats")
	page.shows("#matches small", "host="+name)
	if eval[bool](page, `!!document.querySelector("#made")`) {
		t.Error("a name, a label or a reason has made an element")
	}
}

func (c *operated) end(t *testing.T) {
	page := c.desktop(t, "node-3", "#duel")
	page.do("click", "#end")
	page.shows("#question", "End duel?")
	page.do("click", "#proceed")
	page.shows("#trouble", "an operator ended it")
	page.do("reload") // by now the match has left its node
	page.until(`/^It ended at \d\d:\d\d:\d\d on node-\d: an operator ended it \(backend\)$/.test(document.querySelector("#trouble").textContent)`)
	page.shows("#match-history li", "duel ended on node-")
	page.shows("#match-history li", "An operator ended duel, through node-3")
	page.shows("#position", fmt.Sprint("tick ", nodetest.Insist(t, c.api.Get, "duel").Final))
	page.drawsAvatars()
	page.shows("#events button", "ended")
	screenshot(page, "inspector-ended")
}

func (c *operated) storeAndQueue(t *testing.T, js jetstream.JetStream) {
	page := c.desktop(t, "node-1", "#/store")
	page.until(`((rows) => rows.length >= 5 && rows.every((row) => /3 of 3 upnode-\d.* of .*iB/.test(row.textContent)))
		([...document.querySelectorAll("#streams tbody tr")])`)
	page.shows("#consumers tr", "resultsbehind")
	page.shows("#alarms", "1 consumer behind")
	screenshot(page, "inspector-store")
	must(t, js.DeleteConsumer(t.Context(), schema.EventStream, "results"))

	nodetest.Insist(t, c.api.Enter, api.Enter{Ticket: "t", Game: "arena", Teams: 2, TeamSize: 2, Party: []api.Entrant{{Player: "a"}, {Player: "b"}}})
	page.visit("/games")
	page.shows("#pools tr", "arena2 × 212")
	page.await("the matches of each version", func() bool {
		return slices.ContainsFunc(page.rows("#games"), func(row []string) bool { return row[0] == "plaza" && row[5] == "3 of 3" && row[6] == "1" })
	})
	screenshot(page, "inspector-games")
}
