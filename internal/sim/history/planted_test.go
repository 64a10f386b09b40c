package history

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// plantedBugs are changes to the source. In each, BUG stands for a condition that holds while it is that bug's turn.
var plantedBugs = []struct {
	name, file, sound, buggy string
	breach                   string // that the audit must report
}{
	{"no fencing", "cluster/journalwriter/machine/writer.go",
		"if fencing || ", "if !BUG || ",
		"has two owners"},
	{"a zone runs without its pointer", "cluster/journalwriter/journalwriter.go",
		"} else if err == nil {", "} else if err == nil && !BUG {",
		"its home has no pointer"},
	{"a zone acknowledges before the sync", "internal/protocol/master/keys.go",
		"e.tick > s.Final:", "e.tick > s.Final && !BUG:",
		"is final at tick .* the journal lacks it"},
	{"the store acknowledges before the sync", "internal/sim/store/stream.go",
		"case r == st.leader:\n", "case r == st.leader:\nif BUG { answer(uint64(len(st.log)+1), nil) }\n",
		"the store has synced only|the journal lacks it"},
	{"a takeover forgets command keys", "internal/protocol/master/state.go",
		"s.keys.apply(r.Keys)", "s.keys.apply(map[bool][]*pb.CommandKey{false: r.Keys}[BUG])",
		"has two outcomes|more than backends were told"},
	{"a handover drops an unsealed tick", "internal/protocol/master/lifecycle.go",
		"func (m *Master) HandOver() {\n", "func (m *Master) HandOver() {\nif BUG { m.stage.fire(onStop) }\n",
		"is handed over at tick"},
	{"a gateway ignores an event's audience", "internal/protocol/gateway/downlink.go",
		"c.listener.Hears(e)", "(BUG || c.listener.Hears(e))",
		"is given a private event that is not for it"},
	{"an event is published before it is final", "internal/protocol/master/events.go",
		"events.published, m.record.finalEvent)", "events.published, map[bool]uint64{false: m.record.finalEvent, true: m.State.events.last}[BUG])",
		"is published that the journal .* does not have"},
	{"the queue answers before the sync", "internal/protocol/queue/queue.go",
		"	if answer != nil {\n", "	if answer != nil && BUG {\nreturn answer\n} else if answer != nil {\n",
		"a backend is told .* and the journal has"},
}

// buildWithBugs compiles this package's tests once, with an overlay that has all the bugs. The environment picks one.
func buildWithBugs(t *testing.T) (binary string) {
	root, _ := filepath.Abs("../../..")
	dir, overlay := t.TempDir(), map[string]string{}
	replace := func(name, text string) {
		overlay[name] = filepath.Join(t.TempDir(), filepath.Base(name))
		if err := os.WriteFile(overlay[name], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, bug := range plantedBugs {
		name := filepath.Join(root, bug.file)
		source, err := os.ReadFile(name)
		if n := strings.Count(string(source), bug.sound); n != 1 {
			t.Fatalf("%s has %q %d times, so the bug cannot be planted: %v", bug.file, bug.sound, n, err)
		}
		replace(name, strings.Replace(string(source), bug.sound, strings.Replace(bug.buggy, "BUG", fmt.Sprintf("(plantedBug == %q)", bug.name), 1), 1))
		folder := filepath.Dir(name)
		replace(filepath.Join(folder, "planted.go"), "package "+filepath.Base(folder)+`; import "os"; var plantedBug = os.Getenv("PLANTED_BUG")`)
	}
	text, _ := json.Marshal(map[string]any{"Replace": overlay})
	replace("overlay.json", string(text))
	binary = filepath.Join(dir, "planted.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay["overlay.json"], "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func TestPlantedBugsAreFound(t *testing.T) {
	binary := buildWithBugs(t)
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), binary, "-test.run", "TestHistories", "-histories", "300", "-failures", "10")
			run.Env = append(os.Environ(), "PLANTED_BUG="+bug.name, "GOMAXPROCS=1")
			out, err := run.CombinedOutput()
			breach := regexp.MustCompile(".*(" + bug.breach + ").*").Find(out)
			if err == nil || breach == nil {
				t.Fatalf("the audit does not say %q: %v\n%s", bug.breach, err, out)
			}
			t.Logf("%s\n%s", regexp.MustCompile(`\d+ histories`).Find(out), strings.TrimSpace(string(breach)))
		})
	}
}
