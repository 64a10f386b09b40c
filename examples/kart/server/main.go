// Command server is tickmesh with the kart race in it.
package main

import (
	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/examples/kart/rules"
)

func main() { tickmesh.Main(rules.Game, rules.V1) }
