package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func newProject(t *testing.T, language string) string {
	dir := filepath.Join(t.TempDir(), "my-game")
	clitest.Start(t, nil, "new", dir, "--lang", language).Exits(0)
	return dir
}

func TestANewGoProjectPassesItsTestsOffline(t *testing.T) {
	test := exec.Command("go", "test", "./...")
	test.Dir, test.Env = newProject(t, "go"), append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if out, err := test.CombinedOutput(); err != nil || !strings.Contains(string(out), "ok  \texample.com/my-game/rules") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestNewAndDevRefuseWhatTheyCannotDo(t *testing.T) {
	dir := newProject(t, "c")
	clitest.Start(t, nil, "new", dir).Exits(2).Says("is not empty")
	clitest.Start(t, nil, "new", filepath.Join(dir, "my game")).Exits(2).Says(`"my game" cannot name a game`)
	clitest.Start(t, nil, "new", filepath.Join(dir, "other"), "--lang", "java").Exits(2).Says("rust")
	clitest.Start(t, nil, "dev", t.TempDir()).Exits(2).Says("tickmesh new NAME")
	clitest.Start(t, nil, "game", "build", filepath.Join(dir, "web")).Says("has no rules")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	clitest.Start(t, nil, "dev", dir, "--port", strings.TrimPrefix(taken.Addr().String(), "127.0.0.1:")).Exits(1).Says("choose another port")
}

func TestDevSaysWhatToInstall(t *testing.T) {
	for language, advice := range map[string]string{"go": "install Go", "rust": "rustup target add wasm32-unknown-unknown", "c": "apt install clang-19"} {
		clitest.Start(t, []string{"PATH=" + t.TempDir(), "WASI_SDK_PATH="}, "dev", newProject(t, language), "--port", "0").Exits(1).Says(advice)
	}
}

func fetch(t *testing.T, method, url string, header ...string) (int, string) {
	t.Helper()
	request, _ := http.NewRequest(method, url, nil) // the address is valid
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body) // the caller checks it
	return reply.StatusCode, string(body)
}

// It needs only Go, as the newcomer whom it stands for has.
func TestDevWithoutNodeAndWithRulesThatDoNotBuildAtFirst(t *testing.T) {
	dir := newProject(t, "go")
	rules := filepath.Join(dir, "rules", "rules.go")
	clitest.Edit(t, rules, "= 800,", "= oops,")
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	temporary := t.TempDir()
	dev, page, _ := clitest.Dev(t, []string{"PATH=" + filepath.Join(strings.TrimSpace(string(root)), "bin"), "TMPDIR=" + temporary}, dir)
	dev.Says("install Node 20").Says("undefined: oops")
	if _, status := fetch(t, "GET", page+".tickmesh/status"); !strings.Contains(status, "undefined: oops") {
		t.Errorf("the page is told %s", status)
	}
	clitest.Edit(t, rules, "= oops,", "= 800,")
	dev.Says("loaded my-game as version dev-1")
	var seat api.Seat
	if _, reply := fetch(t, "POST", page+"join?player=ada"); json.Unmarshal([]byte(reply), &seat) != nil || len(seat.Token) == 0 {
		t.Errorf("a join gets %s", reply)
	}
	for path, want := range map[string]int{"": 200, "tickmesh.js": 200, "go.mod": 404, url.PathEscape("../go.mod"): 404} {
		if got, _ := fetch(t, "GET", page+path); got != want {
			t.Errorf("/%s gives %d, want %d", path, got, want)
		}
	}
	if got, _ := fetch(t, "POST", page+"join?player=eve", "Origin", "http://elsewhere.test"); got != http.StatusForbidden {
		t.Errorf("another origin's join gives %d", got)
	}
	if dev.Signal(os.Interrupt) == nil {
		dev.Exits(0)
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("it has left %v behind", left)
		}
	}
}
