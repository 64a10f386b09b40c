//go:build browser

package native

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"flag"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tickmesh/tickmesh/game/arena"
	"github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the examples' windows")

// screen reads Xvfb's frame buffer, which is in the format of xwd.
func screen(t *testing.T, folder string) *image.RGBA {
	dump, err := os.ReadFile(folder + "/Xvfb_screen0")
	check(t, err)
	picture := image.NewRGBA(image.Rect(0, 0, 640, 640))
	for i, pixels := 0, dump[len(dump)-len(picture.Pix):]; i < len(pixels); i += 4 {
		rgb := binary.NativeEndian.Uint32(pixels[i:])
		copy(picture.Pix[i:], []byte{byte(rgb >> 16), byte(rgb >> 8), byte(rgb), 255})
	}
	return picture
}

func TestTheExamplesDrawArenaInAWindow(t *testing.T) {
	need(t, "Xvfb", "cmake", "sdl2-config")
	program(t, "dotnet")
	check(t, compileCSharp("../../sdk/csharp/arena"))
	built := t.TempDir()
	check(t, run("sh", "-ec", `cmake -S ../../sdk/client/examples/arena -B "$1" -DCMAKE_PREFIX_PATH="$2" \
		-DCMAKE_C_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -Wall -Wextra -Werror'; cmake --build "$1"`, "sh", built, prefix))
	c := nodetest.Start(t, 1, node.Config{}).Client
	s := push(t, c, build(t, "../../examples/arena/c"))

	for name, command := range map[string][]string{"c": {built + "/arena"}, "csharp": {"dotnet", prefix + "/arena/out/arena.dll"}} {
		create(t, c, name, s)
		folder := t.TempDir()
		server := clitest.StartProgram(t, "Xvfb", nil, "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "640x640x24", "-fbdir", folder)
		env := []string{"DISPLAY=:" + strings.TrimSpace(server.Says("\n").Stdout()), "SDL_RENDER_DRIVER=software", "SDL_FRAMEBUFFER_ACCELERATION=0",
			"DBUS_SESSION_BUS_ADDRESS=disabled:", "DBUS_SYSTEM_BUS_ADDRESS=disabled:"}
		window := clitest.StartProgram(t, command[0], env, append(command[1:], base64.StdEncoding.EncodeToString(join(t, c, name, "ann", "")))...)
		for i, rival := range []string{"bob", "cid"} {
			start(t, program(t, "c"), join(t, c, name, rival, "")).order("input", arena.ButtonFire, 50, 0, 2+i)
		}
		var picture *image.RGBA
		testkit.Await(t, "the avatar, a rival and a bullet", func() bool {
			picture = screen(t, folder)
			seen := map[color.RGBA]bool{}
			for i := range len(picture.Pix) / 4 {
				seen[picture.RGBAAt(i%640, i/640)] = true
			}
			return seen[color.RGBA{70, 160, 255, 255}] && seen[color.RGBA{240, 90, 80, 255}] && seen[color.RGBA{255, 220, 90, 255}]
		})
		if *screenshots != "" {
			file, err := os.Create(filepath.Join(*screenshots, name+".png"))
			check(t, err)
			check(t, errors.Join(png.Encode(file, picture), file.Close()))
		}
		nodetest.Insist(t, c.End, name)
		window.Exits(0).Says("ended")
		check(t, server.Signal(syscall.SIGTERM)) // so that it removes its socket
		server.Exits(0)
	}
}
