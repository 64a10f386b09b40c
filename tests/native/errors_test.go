package native

import (
	"crypto/rand"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/transport/netcode"
)

// Every player also checks null and closed handles, and bad arguments.
func TestEachFailureHasItsCodeAndMessage(t *testing.T) {
	program(t, *runner)
	c := nodetest.Start(t, 1, node.Config{MaxPeers: 2}, relay.Game)
	create(t, c.Client, "m", api.Settings{Game: "relay"})
	token := func(player string) []byte { return join(t, c.Client, "m", player, "") }
	spare, third := token("dan"), token("eve")
	foreign, damaged := slices.Clone(spare), slices.Clone(spare)
	foreign[0]++
	damaged[500]++ // in the encrypted part
	expired, err := netcode.Mint(netcode.Key{}, netcode.Grant{
		ProtocolID: protocol.ID, Created: time.Unix(1, 0), Expires: time.Unix(2, 0), Timeout: time.Second,
		Servers: []netip.AddrPort{netip.MustParseAddrPort(c.Nodes[0].UDPAddr())},
	}, rand.Reader)
	check(t, err)
	messages := []string{
		play(t, foreign).ends(codeBadToken),
		play(t, damaged).ends(codeBadToken),
		play(t, spare[:100]).ends(codeBadToken),
		play(t, expired).ends(codeExpired),
		play(t, token("old"), "game=relay", "version=0").ends(codeWrongGame),
	}
	ann := play(t, token("ann"), "game=relay", "version=1")
	ann.await("the start", report.playing)
	again := play(t, token("ann"))
	messages = append(messages, ann.ends(codeReplaced))
	again.await("the seat", report.playing)
	play(t, token("bob")).await("a second seat", report.playing)
	messages = append(messages, play(t, third).ends(codeFull))
	check(t, c.Nodes[0].Close())
	messages = append(messages, play(t, spare, "timeout=500").ends(codeUnavailable))
	if slices.Sort(messages); len(slices.Compact(messages)) != 8 {
		t.Errorf("some messages are the same: %q", messages)
	}
}
