//go:build linux && jaeger

package tutorial

import (
	"strconv"

	"github.com/tickmesh/tickmesh/tests/jaegertest"
)

func startJaeger(r *reader) {
	port := func(usual string) int {
		n, err := strconv.Atoi(r.local.Replace(usual))
		must(r, err)
		return n
	}
	jaegertest.Start(r, jaegertest.Jaeger{OTLP: port("4318"), Query: port("16686")})
}
