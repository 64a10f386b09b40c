package store

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

type script struct {
	net.Conn
	from io.Reader
}

func (s script) Read(p []byte) (int, error) { return s.from.Read(p) }

func TestWhatALinkPassesOn(t *testing.T) {
	const greeting = "INFO {}\r\nPONG\r\n"
	for in, want := range map[string]struct{ out, err string }{
		greeting + "MSG a 1 10\r\n-ERR 'x'\r\n\r\nPING\r\n":                   {},
		greeting + "HMSG a 1 b 12 13\r\nNATS/1.0\r\n\r\n\r\r\n":               {},
		greeting + "-ERR 'Permissions Violation for Publish to a'\r\n":        {},
		"INFO {}\r\n-ERR 'Authorization Violation'\r\n":                       {},
		greeting + "MSG a\rb\rc 1 6\r\nPING\r\n\r\nMSG a 1 0\r\n\r\n":         {out: greeting + "MSG a 1 0\r\n\r\n"},
		greeting + "PING\r\n-ERR 'maximum control line exceeded'\r\nPING\r\n": {greeting + "PING\r\n", "maximum control line"},
		greeting + "MSG a 1 x\r\n":                                            {greeting, "without a size"},
	} {
		if want.out == "" {
			want.out = in
		}
		for _, from := range []io.Reader{strings.NewReader(in), iotest.OneByteReader(strings.NewReader(in))} {
			out, err := io.ReadAll(newFilteredConn(script{from: from}))
			if string(out) != want.out || (err == nil) != (want.err == "") || err != nil && !strings.Contains(err.Error(), want.err) {
				t.Errorf("%q gives %q and %v", in, out, err)
			}
		}
	}
}

func FuzzLink(f *testing.F) {
	f.Add([]byte("PONG\r\nMSG a\rb 1 2\r\nhi\r\nHMSG a 1 1 2\r\nhi\r\n-ERR 'x'\r\n"))
	f.Fuzz(func(t *testing.T, in []byte) {
		whole, _ := io.ReadAll(newFilteredConn(script{from: bytes.NewReader(in)}))
		pieces, _ := io.ReadAll(iotest.OneByteReader(newFilteredConn(script{from: iotest.OneByteReader(bytes.NewReader(in))})))
		if !bytes.Equal(whole, pieces) || len(whole) > len(in) {
			t.Fatalf("%q gives %q at once, and %q byte by byte", in, whole, pieces)
		}
	})
}
