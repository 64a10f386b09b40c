package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestWatchPrintsExtrasOnlyWhereThereAreAny(t *testing.T) {
	var text []byte
	w := &watcher{print: func(line any) (err error) {
		text, err = json.Marshal(line)
		return err
	}}
	var encoder entity.Encoder
	show := func(seq uint64, x game.Extras, want string) {
		if err := w.frame(&pb.Frame{Seq: seq, Entities: encoder.Encode([]game.Entity{{}}, true, x)}); err != nil || !strings.HasSuffix(string(text), want) {
			t.Errorf("got %s and %v, want it to end with %s", text, err, want)
		}
	}
	show(1, game.Extras{}, `"fields":[0,0,0,0,0,0]}]}`)
	encoder.SetGlobals(game.Globals{Fields: game.NumbersOf(3), Text: "play"})
	show(2, game.Extras{More: game.NumbersOf(0, 1), Private: game.NumbersOf(2), Text: "ann"},
		`"more":[0,1],"private":[2],"text":"ann"}],"globals":{"fields":[3],"text":"play"}}`)
}
