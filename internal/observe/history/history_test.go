package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/testkit"
)

func open(conn *nats.Conn) *Log {
	return Open(conn, journal.Reader(conn).Streams(), func() int { return 1 })
}

func read(t *testing.T, l *Log) (lines []string) {
	t.Helper()
	entries, err := l.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		lines = append(lines, e.Kind+" "+e.Node+e.Match)
	}
	return lines
}

func flush(t *testing.T, l *Log) {
	t.Helper()
	testkit.Await(t, "the store to take the entries", func() bool { return l.Flush(t.Context()) == nil })
}

func TestAnotherNodeReadsEachEntryOnce(t *testing.T) {
	t.Parallel()
	conn := testkit.JetStream(t)
	a, b := open(conn), open(conn)
	a.Add(Entry{Kind: Lost, Node: "c"})
	b.Add(Entry{Kind: Lost, Node: "c"})
	a.Add(Entry{Kind: Takeover, Match: "m"})
	b.Add(Entry{Kind: Returned, Node: "c"})
	b.Add(Entry{Kind: Lost, Node: "c"})
	flush(t, a)
	want := []string{"lost c", "returned c", "takeover m", "lost c"}
	if got := read(t, b); !slices.Equal(got, want) {
		t.Errorf("with its own entries unwritten, a node has %q", got)
	}
	flush(t, b)
	for _, l := range []*Log{b, open(conn)} {
		if got := read(t, l); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAStreamThatIsDeletedIsMadeAndReadAgain(t *testing.T) {
	t.Parallel()
	conn := testkit.JetStream(t)
	l := open(conn)
	for _, node := range []string{"before", "after"} {
		l.Add(Entry{Kind: Joined, Node: node})
		flush(t, l)
		if got := read(t, l); !slices.Equal(got, []string{"joined " + node}) {
			t.Errorf("got %q", got)
		}
		if err := journal.CallJetStream(t.Context(), conn, "STREAM.DELETE."+Stream, nil, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func TestManyEndsPushOnlyEndsOut(t *testing.T) {
	t.Parallel()
	conn := testkit.JetStream(t)
	l := open(conn)
	l.Add(Entry{Kind: Joined, Node: "n"})
	for i := range maxEntries + 100 {
		l.Add(Entry{Kind: Ended, Match: fmt.Sprint(i)})
		if i == 200 {
			flush(t, l)
		}
	}
	flush(t, l)
	got := read(t, open(conn))
	if len(got) != maxEntries+1 || got[maxEntries] != "joined n" || got[maxEntries-1] != "ended 100" {
		t.Errorf("%d entries, and the oldest are %q", len(got), got[len(got)-2:])
	}
}

func TestWithoutTheStreamANodeShowsItsOwnEntries(t *testing.T) {
	t.Parallel()
	s := testkit.ServeNATS(t, &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, JetStreamMaxStore: streamBytes / 2, StoreDir: t.TempDir()})
	l := open(testkit.DialNATS(t, s.ClientURL()))
	l.Add(Entry{Kind: Joined, Node: "n", Detail: strings.Repeat("é", 2*maxDetail)})
	if l.Flush(t.Context()) == nil {
		t.Fatal("the stream was made")
	}
	entries, err := l.Read(t.Context())
	if len(entries) != 1 || entries[0].Detail != strings.Repeat("é", maxDetail) || !strings.Contains(fmt.Sprint(err), "cannot be made") {
		t.Errorf("got %v, %v", entries, err)
	}
}
