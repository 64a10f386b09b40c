package guests

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/game/gametest"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/wasm"
	"github.com/tickmesh/tickmesh/internal/wasm/toolchain"
)

// buildLikeStarter builds other rules with the settings of a starter project, and returns the compiler's warnings too.
func buildLikeStarter(t *testing.T, language, source string) (g game.Game, warnings string) {
	files := map[string][2]string{"c": {"compile_flags.txt", "rules.c"}, "rust": {"Cargo.toml", "src/lib.rs"}}[language]
	settings, err := os.ReadFile(filepath.Join("../../examples/starter", language, files[0]))
	must(t, err)
	root, err := filepath.Abs("../..")
	must(t, err)
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "src"), 0o700))
	adapt := strings.NewReplacer("../../..", filepath.ToSlash(root), `"rules"`, `"tug"`)
	must(t, os.WriteFile(filepath.Join(dir, files[0]), []byte(adapt.Replace(string(settings))), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, files[1]), []byte(source), 0o600))
	file, err := toolchain.Build(t.Context(), dir, toolchain.Options{Warn: func(format string, args ...any) { warnings += fmt.Sprintf(format, args...) }})
	if errors.Is(err, toolchain.ErrMissing) {
		clitest.Skip(t, err.Error())
	}
	must(t, err)
	m, err := wasm.Compile(file)
	must(t, err)
	return m.Game(), warnings
}

func TestTheGuidesGames(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guides/modules.md")
	must(t, err)
	for _, language := range []string{"c", "rust"} {
		t.Run(language, func(t *testing.T) {
			g, warnings := buildLikeStarter(t, language, regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(guide))[1])
			same(t, "the warnings", warnings, "")
			gametest.Check(t, g, gametest.Matches(1))
			s, step := start(t, g, endless), game.Step{Inputs: []game.Input{{Controls: game.Controls{Buttons: 1}}}}
			for range 100 {
				s.Step(&step)
			}
			same(t, "the events", step.Events, []game.Event{{Kind: "victory", Seat: game.Nobody, Data: []byte("-100"), Key: true}})
		})
	}
}

func TestPaddingIsWarnedOfAndAFailedAssertIsAPanic(t *testing.T) {
	g, warnings := buildLikeStarter(t, "c", `#include <assert.h>
#include "tickmesh.h"
struct tm_state { bool begun; int32_t score; };
static void step(tm_state *s, tm_step *t) { assert(s->begun || t->ending); }
TM_GAME(.name = "sloppy", .version = "1", .step = step);`)
	defer func() {
		if text := fmt.Sprint(recover()); !strings.Contains(text, "s->begun || t->ending") || !strings.Contains(warnings, "padding struct") {
			t.Errorf("the panic is %q, and the warnings are %q", text, warnings)
		}
	}()
	start(t, g, endless).Step(&game.Step{})
}
