package store

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
)

// A peer sends its script, and takes whatever is written to it.
type peer struct{ script }

func (peer) Write(p []byte) (int, error) { return len(p), nil }

func FuzzGreeting(f *testing.F) {
	f.Add("INFO {\"version\":\"2.11.0\"}\r\nPONG\r\n")
	f.Add("INFO {\"tls_required\":true}\r\n")
	f.Add("HTTP/1.1 400 Bad Request\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		if _, err := (&socketDialer{secure: true}).greet(peer{script{from: strings.NewReader(sent)}}, "nats"); err == nil {
			t.Errorf("%q passes for TLS", sent)
		}
		if l, err := new(socketDialer).greet(peer{script{from: strings.NewReader(sent)}}, "nats"); err == nil {
			first, _, _ := strings.Cut(sent, "\n")
			if read, _ := io.ReadAll(l); !strings.HasPrefix(string(read), first) {
				t.Errorf("of %q the client gets %q", sent, read)
			}
		}
	})
}

func FuzzConsumerList(f *testing.F) {
	f.Add([]byte(`["a", "~own~b", {"name": "~own~c", "config": {"durable_name": "~own~c"}}, {"name": "~other~d"}, null]`))
	f.Fuzz(func(t *testing.T, list []byte) {
		var items []json.RawMessage
		if json.Unmarshal(list, &items) != nil {
			return
		}
		own, other, unnamed := owner("own").filter(items), owner("other").filter(items), owner("").filter(items)
		if len(own)+len(other)+len(unnamed) > len(items) {
			t.Errorf("three backends share %s as %s, %s and %s", list, own, other, unnamed)
		}
	})
}
