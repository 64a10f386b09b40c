package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const module = "github.com/tickmesh/tickmesh"

type versionCmd struct{ jsonFlag }

type versionReport struct {
	Version  string              `json:"version"`
	Protocol int                 `json:"protocol"`
	Go       string              `json:"go"`
	Platform string              `json:"platform"`
	Games    map[string][]string `json:"games"`
}

// release returns tickmesh's version, as the go command has recorded it.
func release() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		// In a user's own program, tickmesh is a dependency.
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				return m.Version
			}
		}
	}
	return "unknown"
}

func (c *versionCmd) Run(e *env) error {
	v := versionReport{release(), protocol.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, map[string][]string{}}
	for _, g := range e.games {
		v.Games[g.Name] = append(v.Games[g.Name], g.Version)
	}
	return e.result(c.jsonFlag, v, func(p *page) {
		p.rowf("tickmesh", "%s, protocol %d, %s %s", v.Version, v.Protocol, v.Go, v.Platform)
		for _, g := range e.games {
			p.rowf("game", "%s, version %s", g.Name, g.Version)
		}
	})
}
