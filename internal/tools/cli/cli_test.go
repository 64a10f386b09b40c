package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/entity"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

func TestProgress(t *testing.T) {
	for width, want := range map[int]string{0: "news\nlater\n", 8: "\ra long \rshort  \r     \rnews\n\rlater"} {
		var b bytes.Buffer
		c := &console{err: &b, lastAt: time.Now().Add(time.Hour), width: func() int { return width }}
		c.progress("a long line")
		c.progress("short")
		c.say("news")
		c.lastAt = time.Time{}
		c.progress("later")
		if b.String() != want {
			t.Errorf("width %d: %q", width, b.String())
		}
	}
}

func TestWatchKeepsToTheNewestEpochAndToOrder(t *testing.T) {
	var lines []string
	w := watcher{match: "m", print: func(line any) error {
		if f, ok := line.(frameLine); ok {
			lines = append(lines, fmt.Sprintf("%d.%d missed=%d entities=%d", f.Epoch, f.Seq, f.Missed, len(f.Entities)))
			return nil
		}
		var e api.Event
		text, _ := json.Marshal(line)
		err := json.Unmarshal(text, &e)
		lines = append(lines, fmt.Sprint("event ", e.Seq))
		return err
	}}
	take := func(subject string, data []byte) {
		if err := w.take(&nats.Msg{Subject: subject, Data: data}); err != nil {
			t.Fatal(err)
		}
	}
	var encoder entity.Encoder
	frame := func(epoch uint32, seq uint64, key bool, events ...uint64) {
		f := &pb.Frame{Version: protocol.Version, Epoch: epoch, Seq: seq, Entities: encoder.Encode([]game.Entity{{ID: 1, Kind: uint16(seq)}}, key)}
		for _, e := range events {
			f.Events = append(f.Events, &pb.Event{Seq: e})
		}
		take(api.StateSubject("m", "main"), protocol.Marshal(nil, f))
	}
	frame(1, 5, true, 1)
	frame(1, 6, false)
	frame(1, 8, false, 3)
	for seq := 1; seq <= 3; seq++ {
		take(api.EventSubject("m", "k"), fmt.Appendf(nil, `{"seq": %d}`, seq))
	}
	frame(2, 1, true)
	frame(1, 9, true, 4)
	frame(2, 1, true)
	want := "1.5 missed=0 entities=1; event 1; 1.6 missed=0 entities=1; 1.8 missed=1 entities=0; event 2; event 3; 2.1 missed=0 entities=1"
	if got := strings.Join(lines, "; "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzUsersTextStaysText(f *testing.F) {
	f.Add("Jörg \x1b]0;title\a\u009b2J\u202e\x7f\xff\t\r\n\U000e0001")
	f.Fuzz(func(t *testing.T, text string) {
		var all, document bytes.Buffer
		c := &console{out: &all, err: &all, width: func() int { return 0 }}
		c.say("%s", text)
		s := status{Matches: []api.Match{{Reason: "panic", Detail: text}}}
		if err := c.result(jsonFlag{}, s, s.text); err != nil {
			t.Fatal(err)
		}
		c.out = &document
		var back string
		if err := c.result(jsonFlag{JSON: true}, text, nil); err != nil || json.Unmarshal(document.Bytes(), &back) != nil || utf8.ValidString(text) && back != text {
			t.Errorf("%q came back as %q: %v", text, back, err)
		}
		shown := all.String() + document.String()
		if strings.Count(shown, "\n") != 6 || !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q", shown)
		}
	})
}

func FuzzTOML(f *testing.F) {
	f.Add("name = 'a'\r\n# note\njoin = [\n'a',\n]\n\"a b\".c = 1\n")
	f.Add("\xff\xfea\x00=\x001\x00")
	f.Add("[[a]]\nb = {c = 1979-05-27}")
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := parseTOML("f", strings.NewReader(text))
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the file is not named: %v", err)
		}
		for _, e := range entries {
			if e.value == nil || e.line < 1 || e.line > 1+strings.Count(text, "\n") {
				t.Errorf("%+v", e)
			}
		}
	})
}
