package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	nodes "github.com/tickmesh/tickmesh/internal/node"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

func check(t *testing.T, env []string, args ...string) (settings map[string]any) {
	t.Helper()
	clitest.Start(t, env, append([]string{"serve", "--check", "--json"}, args...)...).JSON(&settings)
	return settings
}

func TestFlagOverVariableOverFile(t *testing.T) {
	file := clitest.File(t, "node.toml", "name = 'file'\nudp_port = 1\nhttp_port = 1\njoin = ['a', 'b']\nmax_store = '1 GiB'\n")
	got := check(t, []string{"TICKMESH_CONFIG=" + file, "TICKMESH_NAME=variable", "TICKMESH_UDP_PORT=2", "TICKMESH_HTTP_PORT="}, "--name", "flag")
	for key, want := range map[string]string{"name": "flag", "udp_port": "2", "http_port": "1", "nats_port": "4222", "join": "[a b]", "max_store": "1GiB"} {
		if fmt.Sprint(got[key]) != want {
			t.Errorf("%s is %v, and not %s", key, got[key], want)
		}
	}
}

func TestEveryFieldIsASettingAndIsDocumented(t *testing.T) {
	docs, keys := string(must(os.ReadFile("../../docs/reference/settings.md"))), map[string]bool{"log": true}
	for key := range check(t, nil) {
		keys[strings.ReplaceAll(key, "_", "")] = true
		if !strings.Contains(docs, "`--"+strings.ReplaceAll(key, "_", "-")) {
			t.Errorf("docs/reference/settings.md lacks %s", key)
		}
	}
	for field := range reflect.TypeFor[nodes.Config]().Fields() {
		if field.IsExported() && !keys[strings.ToLower(field.Name)] {
			t.Errorf("Config.%s has no flag", field.Name)
		}
	}
}

func TestWhatCheckPrintsIsReadAgainHoweverItIsSaved(t *testing.T) {
	flags := []string{"--join", "a, b:1", "--data", `Spieler\Jörg`, "--max-store", "500MB", "--log-level", "warn", "--trace-sample", "1"}
	want, text := check(t, nil, flags...), run(t, append([]string{"serve", "--check"}, flags...)...).Exits(0).Stdout()
	for name, saved := range map[string]string{
		"as printed": text,
		"Notepad":    "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"PowerShell": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		if got := check(t, nil, "--config", clitest.File(t, "node.toml", saved)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for _, c := range []struct{ file, variable, flag, want string }{
		{file: "name = 'a'\n\nprot = 1", want: `node.toml:3: "prot" is not a setting`},
		{file: "nats-url = 'x'", want: "write nats_url"},
		{file: "\nudp_port = 70000", want: "node.toml:2: udp_port: 70000 is not from 0 to 65535"},
		{file: "udp_port = 1.5", want: "node.toml:1: udp_port:"},
		{file: "retention = 60", want: "node.toml:1: retention: expected duration"},
		{file: "\n\nretention = 24h", want: "node.toml:3:"},
		{file: "name = 'a'\nname = 'b'", want: "node.toml:2:"},
		{file: "name = ['a']", want: "node.toml:1: name: it takes one"},
		{file: "join = [1]", want: "node.toml:1: join: it takes a list"},
		{file: "# node\n[server]\nname = 'a'", want: "node.toml:2: the file has no sections"},
		{file: "config = 'other.toml'", want: "is not a setting"},
		{file: "max_store = '1,5GB'", want: "not a size"},
		{file: "log_format = 'xml'", want: "node.toml:1: log_format:"},
		{file: strings.Repeat("#\n", 1<<20), want: "larger than the limit"},
		{variable: "TICKMESH_EXPECT=three", want: "TICKMESH_EXPECT:"},
		{variable: "TICKMESH_EXPECT=2", want: "TICKMESH_EXPECT: 2 is"},
		{variable: "TICKMESH_LOG_LEVEL=loud", want: "TICKMESH_LOG_LEVEL:"},
		{flag: "--bind=0.0.0.0", want: "needs a secret-file"},
		{flag: "--drain-timeout=0", want: "--drain-timeout: it must be above zero"},
		{flag: "--config=missing.toml", want: "missing.toml"},
		{flag: "--nats-ca=missing.pem", want: "--nats-ca:"},
		{flag: "--prot=1", want: "--prot"},
	} {
		args := append([]string{"serve", "--check"}, strings.Fields(c.flag)...)
		if c.file != "" {
			args = append(args, "--config", clitest.File(t, "node.toml", c.file))
		}
		if p := clitest.Start(t, strings.Fields(c.variable), args...).Exits(2).Says(c.want); p.Stdout() != "" {
			t.Errorf("%v printed a result", args)
		}
	}
	clitest.Start(t, []string{"TICKMESH_NATSURL=x"}, "serve", "--check").Exits(0).Says("variable=TICKMESH_NATSURL")
}

func TestNoPasswordIsPrinted(t *testing.T) {
	const password = "hunter2hunter2hunter2hunter2hunter2"
	for _, p := range []*clitest.Process{
		run(t, "serve", "--check", "--secret-file", clitest.File(t, "secret", password), "--otlp", "http://u:"+password+"@h?key="+password,
			"--nats-url", "nats://u:"+password+"@a,nats://"+password+"@b").Exits(0),
		run(t, "serve", "--check", "--config", clitest.File(t, "node.toml", "nats_url = nats://u:"+password+"@a")).Exits(2),
		run(t, "status", "--server", "nats://u:"+password+"%zz@127.0.0.1:1").Exits(1),
	} {
		if strings.Contains(p.Stdout()+p.Stderr(), "hunter2") {
			t.Error("the password was printed")
		}
	}
}

func TestSecret(t *testing.T) {
	if a, b := run(t, "secret").Exits(0).Stdout(), run(t, "secret").Exits(0).Stdout(); a == b || must(secret.Parse([]byte(a))).Development() {
		t.Errorf("%q and %q", a, b)
	}
	file := filepath.Join(t.TempDir(), "secret")
	run(t, "secret", "--out", file).Exits(0)
	s := must(secret.Load(file))
	run(t, "secret", "--out", file).Exits(2).Says("exists")
	run(t, "secret", "backend", "--secret-file", file).Exits(0).Says("backend:" + s.BackendPassword())
	run(t, "secret", "admin", "--secret-file", file, "--json").Exits(0).Says(`"token": "` + s.AdminToken())
	run(t, "secret", "ca", "--secret-file", file).Exits(0).Says(string(s.CA()))
	run(t, "secret", "admin").Exits(2).Says("--secret-file")
}

func TestHelpAndVersion(t *testing.T) {
	for _, command := range []string{"demo", "serve", "bots", "status", "watch", "drain", "replay", "secret"} {
		run(t).Exits(0).Says("  " + command + " ")
		run(t, "help", command).Exits(0).Says("Example")
	}
	run(t, "stats").Exits(2).Says(`"status"`)
	run(t, "--version").Exits(0).Says("arena")
	var v struct{ Games map[string][]string }
	own("sound")(t, "version", "--json").JSON(&v)
	if fmt.Sprint(v.Games) != "map[tally:[1]]" {
		t.Errorf("%+v", v)
	}
}

func TestWrongFlagsAreRefusedBeforeAnythingStarts(t *testing.T) {
	inputs := clitest.File(t, "play.csv", "t_ms,forward,side,turn,fire\n0,x,0,0,0\n")
	const nowhere = "--server=nats://127.0.0.1:1"
	for want, args := range map[string][]string{
		"play.csv:2":        {"bots", nowhere, "--inputs", inputs},
		"mode":              {"bots", nowhere, "--mode", "fast"},
		"players":           {"bots", nowhere, "--players", "0"},
		"one that exists":   {"bots", nowhere, "--match", "m", "--tick", "20ms"},
		"rtt":               {"demo", "--link", "rtt=fast"},
		"otlp":              {"demo", "--otlp", "jaeger"},
		"no \"chess\"":      {"demo", "--game", "chess"},
		"not a match's id":  {"watch", nowhere, "a.>"},
		"missing.replay":    {"replay", nowhere, "missing.replay"},
		"--nats-key go tog": {"status", nowhere, "--nats-cert", inputs},
	} {
		run(t, args...).Exits(2).Says(want)
	}
	run(t, "status", nowhere).Exits(1).Says("--server")
}
