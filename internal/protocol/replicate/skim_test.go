package replicate

import (
	"errors"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity/entitytest"
)

func TestSkimAcknowledgesAsDecodeDoes(t *testing.T) {
	rand, sender := game.Rand(1), NewSender(game.Reckoning{}, entitytest.Tick)
	var full, skimming Receiver
	table := make([]game.Entity, 60)
	for tick := game.Tick(1); tick < 2000; tick++ {
		for i := range table {
			table[i].ID = game.EntityID(i + 1)
			table[i].Pos.X += int32(rand.IntN(200))
		}
		if tick%300 == 0 {
			sender.Reset() // as for another zone
		}
		update := sender.Append(nil, tick, table, 0, 200)
		for range [...]int{0, 1, 1, 1, 2}[rand.IntN(5)] {
			if _, _, err := full.Decode(update); err != nil && !errors.Is(err, ErrStale) {
				t.Fatal(err)
			}
			if err := skimming.Skim(update); err != nil || skimming.Ack() != full.Ack() {
				t.Fatalf("tick %d: %v, and the acknowledgement is %x, want %x", tick, err, skimming.Ack(), full.Ack())
			}
		}
		if rand.IntN(3) == 0 {
			sender.Ack(skimming.Ack())
		}
	}
	if err := skimming.Skim([]byte{1}); !errors.Is(err, ErrMalformed) {
		t.Errorf("one byte gives %v", err)
	}
}
