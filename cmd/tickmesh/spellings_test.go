package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	for line, want := range map[string]string{
		`retention = "7d"`: "168h0m0s", `retention = "1 week"`: "168h0m0s", `retention = "1D 12H"`: "36h0m0s", `drain_timeout = "1.5 min"`: "1m30s",
		`log_level = "warning"`: "WARN", `log_format = "JSON"`: "json", `nats_url = ["nats://a", "nats://b"]`: "nats://a,nats://b",
		`origins = ["https://a.example/"]`: "[https://a.example/]", `bind = "localhost"`: "127.0.0.1", `bind = "[::1]"`: "::1",
		`udp_port = "07450"`: "7450", `max_store = 4e9`: "3906250KiB", "name = \"a\\r\"": "a", `public_addr = "localhost:7450"`: "localhost:7450",
		"join = \"\"\"\na\n\tb:1\n\"\"\"": "[a b:1]",
	} {
		key, _, _ := strings.Cut(line, " ")
		if got := check(t, nil, "--config", clitest.File(t, "node.toml", line))[key]; fmt.Sprint(got) != want {
			t.Errorf("%s gives %v, want %s", line, got, want)
		}
	}
}

func TestWhatIsDoubtfulIsRefusedWithTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"name\u00a0= 'a'": "a no-break space (U+00A0)", "name =\u00a0'a'": "a no-break space (U+00A0)", "name = 'a'\u00a0": "a no-break space (U+00A0)",
		"name = “a”": "a curly quote (U+201C)", "join = ['a', ‘b’]": "a curly quote (U+2018)", "\u200bname = 'a'": "an invisible character (U+200B)",
		"name = \x93a\x94": "the byte 0x93 is not UTF-8", "\nname = 'ä'\nudp_port = –1": "node.toml:3: a typographic dash",
		`retention = "1M"`: "expected duration", `retention = "99999999w"`: "expected duration", `max_store = "1.024MB"`: "thousands",
		`data = "~ann/x"`: "begins with ~", `data = "$HOME/x"`: "a variable", `data = '%APPDATA%/x'`: "a variable", `data = "C:\temp"`: "single quotes",
		`data = "/x "`: "a space", `data = '"/x"'`: "quotes", `data = "file:///x"`: "URL", `join = "a;b"`: "join:", `join = "http://a:7946"`: "join:",
		`public_addr = "0.0.0.0:7450"`: "to listen on", `public_addr = "[::]:7450"`: "to listen on", `public_addr = ":7450"`: "public_addr:",
		`public_addr = "127.0.0.1:0"`: "the port", `public_addr = "127.0.0.1:74500"`: "the port", `public_addr = "224.0.0.1:7450"`: "one machine",
		`public_addr = "255.255.255.255:7450"`: "one machine", `public_addr = "[fe80::1]:7450"`: "link-local", `public_addr = "10.0.0.256:7450"`: "neither",
		`public_url = "http://0.0.0.0:7451"`: "to listen on", `stun = ["0.0.0.0:3478"]`: "to listen on", `advertise = "224.0.0.1"`: "advertise:",
	} {
		run(t, "serve", "--check", "--config", clitest.File(t, "node.toml", line)).Exits(2).Says(want)
	}
	run(t, "serve", "--public-addr", "0.0.0.0:7450", "--data", t.TempDir()).Exits(2).Says("--public-addr:")
	run(t, "serve", "--check", "--nats-url", "nats://a", "--nats-ca", clitest.File(t, "ca.pem", "nothing")).Exits(2).Says("no PEM")
	run(t, "serve", "--check", "--nats-url", "nats://a", "--nats-creds", clitest.File(t, "creds", "nothing")).Exits(2).Says("not a NATS")
}

func TestNoPathIsAnotherThanTheOneMeant(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the home folder is not $HOME there")
	}
	file := clitest.File(t, "node.toml", `data = "~/tickmesh"`)
	home := filepath.Dir(file)
	env := []string{"HOME=" + home}
	t.Chdir(t.TempDir())
	for _, got := range []map[string]any{check(t, env, "--config=~/node.toml"), check(t, env, "--data=~/tickmesh"), check(t, append(env, "TICKMESH_DATA=~/tickmesh"))} {
		if got["data"] != filepath.Join(home, "tickmesh") {
			t.Errorf("data is %v", got["data"])
		}
	}
	clitest.Start(t, env, "secret", "--out=~/secret").Exits(0)
	clitest.Start(t, append(env, "TICKMESH_SECRET_FILE=~/secret"), "secret", "admin").Exits(0)
	run(t, "serve", "--check", `--data=C:\data`).Exits(2).Says("for Windows")

	// A store may be waiting in the folder that was not meant, or in the one that was.
	beside := clitest.File(t, "node.toml", `data = "store"`)
	for _, dir := range []string{"~/tickmesh", filepath.Join(filepath.Dir(beside), "store")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	clitest.Start(t, env, "serve", "--check", "--config", file).Exits(2).Says("the folder named ~")
	check(t, env, "--data", "./~/tickmesh")
	run(t, "serve", "--check", "--config", beside).Exits(2).Says("beside this file")
}
