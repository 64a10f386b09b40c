package native

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestTheExampleBuildsFromThePackageAndMoves(t *testing.T) {
	need(t, "cmake", "pkg-config", "c++")
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../sdk/client/examples/walk")))
	check(t, run("sh", "-ec", `cd "$1"
		printf '%s\n' 'add_executable(shared walk.c)' 'target_link_libraries(shared tickmesh::shared)' >>CMakeLists.txt
		cmake -B build -DCMAKE_PREFIX_PATH="$2"; cmake --build build
		flags=$(PKG_CONFIG_PATH="$2/lib/pkgconfig" pkg-config --cflags --libs tickmesh)
		cc -o walk walk.c $flags
		printf '%s\n' '#include <tickmesh_client.h>' 'int main() { return tm_client_update(nullptr); }' >unreal.cpp
		c++ -Wall -Wextra -pedantic -Werror unreal.cpp $flags`, "sh", dir, prefix))

	programs := [][]string{{dir + "/build/walk"}, {dir + "/build/shared"}, {"env", "LD_LIBRARY_PATH=" + prefix + "/lib", dir + "/walk"}}
	if *runner == "dotnet" {
		program(t, "dotnet")
		check(t, errors.Join(compileCSharp("../../sdk/csharp/walk"), compileCSharp("testdata/unity")))
		programs = append(programs, []string{"dotnet", prefix + "/walk/out/walk.dll"}, []string{"dotnet", prefix + "/unity/out/unity.dll"})
	}

	c := nodetest.Start(t, 1, node.Config{}, arena.Game).Client
	create(t, c, "m", api.Settings{Game: "arena", Scheme: api.Scheme{Replication: "state"}})
	var walkers []*clitest.Process
	for i, command := range programs {
		token := base64.StdEncoding.EncodeToString(join(t, c, "m", fmt.Sprint("walker", i), ""))
		p := clitest.StartProgram(t, command[0], nil, append(command[1:], token)...)
		testkit.Await(t, "ten places", func() bool { return len(slices.Compact(strings.Split(p.Stdout(), "\n"))) > 10 })
		walkers = append(walkers, p)
	}
	nodetest.Insist(t, c.End, "m")
	for _, p := range walkers {
		p.Exits(0).Says("event: ended")
	}
}

func TestThePackageHasTheLicencesOfItsCrates(t *testing.T) {
	need(t)
	notices, err := os.ReadFile(prefix + "/THIRD-PARTY-NOTICES.txt")
	check(t, err)
	if _, mio, _ := strings.Cut(string(notices), "== mio "); !strings.Contains(strings.Split(mio, "\n== ")[0], "Copyright") {
		t.Errorf("the notice of mio is missing from %d bytes", len(notices))
	}
}

func TestTheSharedLibraryIsUnder3MB(t *testing.T) {
	need(t)
	info, err := os.Stat(prefix + "/lib/libtickmesh.so")
	check(t, err)
	if t.Log(info.Size(), "bytes"); info.Size() >= 3e6 {
		t.Error("it is too large")
	}
}
