// Command server is tickmesh with the shooter compiled in, in place of a pushed module.
package main

import (
	"github.com/tickmesh/tickmesh"
	"github.com/tickmesh/tickmesh/examples/shooter/rules"
)

func main() { tickmesh.Main(rules.Game) }
