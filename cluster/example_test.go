package cluster_test

import (
	"fmt"
	"log"

	"github.com/tickmesh/tickmesh/cluster"
	"github.com/tickmesh/tickmesh/internal/protocol/membership"
)

func Example() {
	first, err := cluster.Join(cluster.Config{Name: "first"})
	if err != nil {
		log.Fatal(err)
	}
	defer first.Leave()
	second, err := cluster.Join(cluster.Config{
		Name:  "second",
		Seeds: []string{first.Self().Gossip},
		Self:  membership.Member{Status: membership.Ready, Games: map[string][]string{"arena": {"1"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer second.Leave()

	for _, m := range second.Members() {
		fmt.Println(m.Name, m.Status)
	}
	fmt.Println("a new match goes to", second.Candidates()[0].Name)
	// Output:
	// first starting
	// second ready
	// a new match goes to second
}
