package typescript

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game/relay"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestPackageIsSmall(t *testing.T) {
	packed, err := os.Stat(needPackage(t))
	check(t, err)
	code, err := os.ReadFile(filepath.Join(project, "node_modules", "tickmesh", "dist", "index.js"))
	check(t, err)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = w.Write(code)
	check(t, err)
	check(t, w.Close())
	t.Logf("packed: %d bytes; its code, gzipped: %d", packed.Size(), zipped.Len())
	if packed.Size() >= 30_000 {
		t.Error("the package is not under 30 kB")
	}
}

func TestExample(t *testing.T) {
	needPackage(t)
	t.Parallel()
	source, err := os.ReadFile(filepath.Join(project, "race.ts"))
	check(t, err)
	if bytes.Count(source, []byte("\n")) >= 100 {
		t.Error("the example is not under 100 lines")
	}
	// Compiling it checks the package's declarations too.
	modules := filepath.Join(web, "node_modules")
	check(t, os.CopyFS(filepath.Join(project, "node_modules", "@types", "ws"), os.DirFS(filepath.Join(modules, "@types", "ws"))))
	_, err = run(project, "node", filepath.Join(modules, "typescript", "bin", "tsc"), "--strict", "--module", "nodenext",
		"--target", "es2022", "--lib", "es2022", "--typeRoots", filepath.Join(modules, "@types"), "--types", "node", "race.ts")
	check(t, err)

	c := nodetest.Start(t, 1, node.Config{}, relay.Game)
	create(t, c.Client, "race", api.Settings{Game: "relay", MinPlayers: new(2), Scheme: api.Scheme{Timeout: "10s"}})
	var players []*clitest.Process
	for _, name := range []string{"ann", "bob"} {
		ticket, err := json.Marshal(join(t, c.Client, "race", name, ""))
		check(t, err)
		players = append(players, clitest.StartProgram(t, "node", nil, filepath.Join(project, "race.js"), string(ticket)))
	}
	ann, bob := players[0].Exits(0), players[1].Exits(0)
	if !regexp.MustCompile(`^seat [01] wins in tick \d+\n$`).MatchString(ann.Stdout()) || bob.Stdout() != ann.Stdout() || ann.Stderr()+bob.Stderr() != "" {
		t.Error("the players do not name the same winner, and nothing else")
	}
}

// The mesh and the arithmetic are packages of their own, which install beside the client and fit its declarations.
func TestExtraPackages(t *testing.T) {
	client, dir := needPackage(t), t.TempDir()
	const program = `import { type Client } from "tickmesh";
		import { joinMesh } from "tickmesh-mesh";
		import { vec } from "tickmesh-math";
		if (vec.len({ x: 3, y: 4, z: 0 }) !== 5) throw new Error("the length is wrong");
		export const names = (c: Client): string[] => joinMesh(c, { speed: 1 }).info().mates.map((m) => m.player);`
	check(t, os.WriteFile(filepath.Join(dir, "package.json"), []byte(`{"type": "module"}`), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "use.ts"), []byte(program), 0o600))
	extras, err := run(dir, "npm", "pack", "--silent", filepath.Join(web, "dist", "mesh"), filepath.Join(web, "dist", "math"))
	check(t, err)
	for _, command := range [][]string{
		append([]string{"npm", "install", "--offline", "--no-audit", "--no-fund", client}, strings.Fields(string(extras))...),
		{"node", filepath.Join(web, "node_modules", "typescript", "bin", "tsc"), "--strict", "--module", "nodenext", "--target", "es2022", "use.ts"},
		{"node", "use.js"},
	} {
		_, err := run(dir, command[0], command[1:]...)
		check(t, err)
	}
	code, err := os.ReadFile(filepath.Join(dir, "node_modules", "tickmesh", "dist", "index.js"))
	check(t, err)
	if bytes.Contains(code, []byte("RTCPeerConnection")) {
		t.Error("the client has WebRTC in it")
	}
}
