package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/testkit"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
)

// traced starts the binary under strace, which lists its writes and syncs in a file. Each sync is held up, so that an
// answer which does not wait for one comes first.
func traced(list string) program {
	return func(t *testing.T, args ...string) *clitest.Process {
		return clitest.StartProgram(t, "strace", nil, append([]string{"-D", "-f", "--seccomp-bpf", "-qq", "-ttt", "-y", "-s", "8192", "-o", list,
			"-e", "trace=pwrite64,fsync", "-e", "inject=fsync:delay_enter=10ms", clitest.Binary}, args...)...)
	}
}

var systemCall = regexp.MustCompile(`^\d+ +([\d.]+) (pwrite64|fsync)\(\d+<([^>]+\.blk)>`)

// syncedBefore reports whether a node wrote a text to a file, and could have finished syncing that file by a time.
func syncedBefore(list, text string, at time.Time) bool {
	holders := map[string]bool{}
	for line := range strings.Lines(string(must(os.ReadFile(list)))) {
		switch m := systemCall.FindStringSubmatch(line); {
		case m == nil:
		case m[2] == "pwrite64":
			holders[m[3]] = holders[m[3]] || strings.Contains(line, text)
		case holders[m[3]]:
			began := time.UnixMicro(int64(must(strconv.ParseFloat(m[1], 64)) * 1e6))
			return began.Add(10 * time.Millisecond).Before(at)
		}
	}
	return false
}

func TestWhatIsAcknowledgedIsSyncedOnAMajority(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("strace"); err != nil {
		clitest.Skip(t, "strace is not installed")
	}
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			seed, dir := strconv.Itoa(testkit.FreePort(t)), t.TempDir()
			lists := []string{filepath.Join(dir, "0")}
			for i := 1; i < size; i++ {
				lists = append(lists, filepath.Join(dir, strconv.Itoa(i)))
				launch(t, traced(lists[i]), fmt.Sprint("n", i), "--expect", "3", "--join", "127.0.0.1:"+seed)
			}
			c := connect(t, serve(t, traced(lists[0]), "n0", "--expect", strconv.Itoa(size), "--gossip-port", seed).NATS)
			ticking(t, c, "m", "relay")
			events := must(c.Conn.SubscribeSync("tickmesh.event.m.*"))
			published := make(chan time.Time, 1)
			go func() {
				if _, err := events.NextMsg(testkit.Patience); err == nil {
					published <- time.Now()
				}
				close(published)
			}()
			nodetest.Insist(t, c.Command, api.Command{ID: "m", Key: "k", Data: []byte("the-payment")})
			acknowledged := time.Now()
			for text, at := range map[string]time.Time{"the-payment": acknowledged, strings.Trim(string(must(json.Marshal([]byte("the-payment")))), `"`): <-published} {
				synced := 0
				for _, list := range lists {
					if syncedBefore(list, text, at) {
						synced++
					}
				}
				if synced <= size/2 {
					t.Errorf("%s was given out when %d of %d nodes had synced it", text, synced, size)
				}
			}
		})
	}
}

func probe(n node, path string) (status int, body string) {
	response := must(http.Get("http://" + n.HTTP + path)) //nolint:bodyclose,noctx // closed below, which must hides
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func TestANodeWhoseWriteHasFailedIsUnhealthyAndLosesNothing(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	n := serve(t, run, "a", "--data", data)
	c := connect(t, n.NATS)
	ticking(t, c, "m", "relay")
	paid := nodetest.Insist(t, c.Command, api.Command{ID: "m", Key: "k", Data: []byte("pay")})
	limit := func(bytes uint64) {
		if err := unix.Prlimit(n.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	limit(1)
	n.Says(".blk: file too large")
	limit(unix.RLIM_INFINITY)
	for _, path := range []string{"/readyz", "/healthz"} {
		testkit.Await(t, path+" to fail, or a command to succeed", func() bool {
			if status, body := probe(n, path); status == http.StatusServiceUnavailable && strings.Contains(body, "file too large") {
				return true
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := c.Command(ctx, api.Command{ID: "m", Key: "l"})
			return err == nil
		})
	}
	_ = n.Kill()
	n.Exits(-1)
	c = connect(t, serve(t, run, "a", "--data", data).NATS)
	if again := nodetest.Insist(t, c.Command, api.Command{ID: "m", Key: "k", Data: []byte("pay")}); again != paid {
		t.Errorf("the command of %+v is now in %+v", paid, again)
	}
	nodetest.Insist(t, c.Command, api.Command{ID: "m", Key: "l"})
}
