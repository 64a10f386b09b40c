package compat

import (
	"archive/zip"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/node/nodetest"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/tools/cli/clitest"
	"github.com/tickmesh/tickmesh/internal/transport/secret"
	"github.com/tickmesh/tickmesh/replay"
)

// TestReleases opens what each release has left behind.
func TestReleases(t *testing.T) {
	t.Parallel()
	if *release != "" {
		folder := filepath.Join("testdata", "v"+*release)
		check(t, os.RemoveAll(folder))
		check(t, os.MkdirAll(folder, 0o750))
		// A journal has a checkpoint every 10 s.
		made := record(t, folder, 11*time.Second)
		check(t, os.WriteFile(filepath.Join(folder, "manifest.json"), must(json.Marshal(made)), 0o600))
	}
	for folder, made := range releases(t) {
		for name, test := range map[string]func(*testing.T, string, manifest){
			"data folder": opensDataFolder, "replay files": opensReplayFiles, "captures": opensCaptures, "credentials": keepsCredentials,
		} {
			t.Run(filepath.Base(folder)+"/"+name, func(t *testing.T) { test(t, folder, made) })
		}
	}
}

// releases returns the manifests, by folder.
func releases(t *testing.T) map[string]manifest {
	found := map[string]manifest{}
	for _, path := range must(filepath.Glob("testdata/v*/manifest.json")) {
		var made manifest
		check(t, json.Unmarshal(must(os.ReadFile(path)), &made))
		found[filepath.Dir(path)] = made
	}
	if len(found) == 0 {
		t.Fatal("there are no samples: run tools/baseline")
	}
	return found
}

func keepsCredentials(t *testing.T, _ string, made manifest) {
	if s := must(secret.Parse([]byte(sampleSecret))); s.BackendPassword() != made.BackendPassword || s.AdminToken() != made.AdminToken {
		t.Error("the same secret gives another backend password or admin token")
	}
}

func replaysAs(t *testing.T, got, want replay.Result) {
	t.Helper()
	if !got.Verified || got.Ticks == 0 || got.Ticks != want.Ticks || got.Hash != want.Hash || got.Reason != want.Reason || !reflect.DeepEqual(got.Epochs, want.Epochs) {
		t.Errorf("a zone replays as %+v, and once did as %+v", got, want)
	}
}

func opensReplayFiles(t *testing.T, folder string, made manifest) {
	replayWith(t, folder, made, clitest.Binary)
}

func replayWith(t *testing.T, folder string, made manifest, command ...string) {
	for _, m := range made.Matches {
		for key, want := range m.Replays {
			var got replay.Result
			args := slices.Concat(command[1:], []string{"replay", filepath.Join(folder, key+".replay"), "--json"})
			clitest.StartProgram(t, command[0], nil, args...).JSON(&got)
			replaysAs(t, got, want)
		}
	}
}

func (s *site) replay(key string) replay.Result {
	s.t.Helper()
	return s.saveReplay(key, filepath.Join(s.t.TempDir(), "replay"))
}

// saveReplay fetches one zone, and verifies it.
func (s *site) saveReplay(key, path string) replay.Result {
	s.t.Helper()
	match, zone := protocol.SplitKey(key)
	check(s.t, replay.Save(s.t.Context(), s.Conn, replay.Source{ID: match, Zone: zone}, path))
	file := must(replay.Open(path))
	defer file.Close()
	got, err := file.Verify(s.t.Context(), replay.Check{Games: games})
	check(s.t, err)
	return *got
}

func opensDataFolder(t *testing.T, folder string, made manifest) {
	archive, data := must(zip.OpenReader(filepath.Join(folder, "data.zip"))), t.TempDir()
	defer archive.Close()
	check(t, os.CopyFS(data, archive))
	s := openSite(t, data)
	for _, m := range made.Matches {
		id := m.Request.ID
		if again := nodetest.Insist(s.t, s.Create, m.Request); again.Game != m.Request.Game || (again.Status == "ended") == m.Running {
			t.Errorf("the request that made %s now gives %+v", id, again)
		}
		if tick := s.command(id, backendCommand.Key); tick != m.CommandAt {
			t.Errorf("the command of tick %d in %s is now in %d", m.CommandAt, id, tick)
		}
		if m.Running {
			s.goesOn(m)
			continue
		}
		for key, want := range m.Replays {
			replaysAs(t, s.replay(key), want)
		}
		if events := s.events(id); !reflect.DeepEqual(events, m.Events) {
			t.Errorf("%s has the key events %+v, and once had %+v", id, events, m.Events)
		}
	}
}

// goesOn plays on in a match that the node has taken over from the release's journal, and ends it.
func (s *site) goesOn(m sample) {
	t, id := s.t, m.Request.ID
	if got := nodetest.Insist(s.t, s.Get, id); got.Epoch < 2 || got.Final < uint32(m.Replays[id].LastTick) || len(got.Players) != 3 {
		t.Errorf("%s had three players, and was final to tick %d; now it is %+v", id, m.Replays[id].LastTick, got)
	}
	s.connect(id, "ada")
	s.command(id, "after the upgrade")
	nodetest.Insist(s.t, s.End, id)
	var events []api.Event
	clitest.Eventually(t, "the end of "+id, func() bool {
		events = s.events(id)
		return len(events) > 0 && events[len(events)-1].Kind == "ended"
	})
	if n := len(m.Events); len(events) <= n || !reflect.DeepEqual(events[:n], m.Events) || events[len(events)-1].Seq != uint64(len(events)) {
		t.Errorf("the key events of %s are %+v, which do not continue %+v", id, events, m.Events)
	}
	for key, before := range m.Replays {
		if got := s.replay(key); !got.Verified || got.FirstTick != 0 || got.LastTick < before.LastTick || len(got.Epochs) < 2 {
			t.Errorf("across the upgrade, %s replays as %+v", key, got)
		}
	}
}
