package core

import (
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/protocol/membership"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestTheDefaultVersion(t *testing.T) {
	for nodes, want := range map[string]string{ // each node's versions, the oldest node first; one with a ! is draining
		"b,a":          "b",
		"1 1 2,1":      "1",
		"1 2,1 2,1":    "1",
		"!1 2,1 2,1":   "2",
		"2,1 2,1 2,1":  "2",
		"1,2 2,1 2,1":  "1",
		"2,1 2":        "2",
		"1 1 2":        "2",
		"!1 !2,1":      "1",
		"none 2,1 2,1": "2",
	} {
		var members []membership.Member
		for i, node := range strings.Fields(nodes) {
			m := membership.Member{Started: int64(i), Status: membership.Ready}
			versions, draining := strings.CutPrefix(node, "!")
			if draining {
				m.Status = membership.Draining
			}
			if versions != "none" {
				m.Games = map[string][]string{"g": strings.Split(versions, ",")}
			}
			members = append([]membership.Member{m}, members...)
		}
		if got := defaultVersion(members, "g"); got != want {
			t.Errorf("with %s it is %q, and not %q", nodes, got, want)
		}
	}
}

func TestAnOldNodeGetsNoMatchWithSettingsThatItWouldIgnore(t *testing.T) {
	old := membership.Member{Games: map[string][]string{"g": {"1"}}}
	if !canRun(old, &pb.Spec{Game: "g", GameVersion: "1"}) || canRun(old, &pb.Spec{Game: "g"}) || canRun(old, &pb.Spec{Game: "g", GameVersion: "1", StartTimeout: 1}) {
		t.Error("it can run the wrong matches")
	}
}
