package replay_test

import (
	"fmt"
	"log"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/replay"
)

func Example() {
	file, err := replay.Open("../tests/compat/testdata/v0.1.0/arena-timewarp.replay") // replay.Save fetches such a file
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	p, err := file.Play("main", arena.Game)
	if err == nil {
		err = p.Seek(p.Zone().Last)
	}
	if err != nil {
		log.Fatal(err)
	}
	events := p.Events()
	fmt.Println(file.Game, events[len(events)-1].Kind, len(p.Entities()) > 0)
	// Output: arena ended true
}
