// Command server is tickmesh with a game of your own. It has every command: serve, demo, bots and the rest.
package main

import (
	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/examples/tug/rules"
)

func main() { tickmesh.Main(rules.Game) }
