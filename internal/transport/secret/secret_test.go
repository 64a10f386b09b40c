package secret

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestLoad(t *testing.T) {
	s := New()
	text := s.Reveal()
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n"))
	for content, want := range map[string]string{
		text: "", "\ufeff\r\n  " + text + "\r\n\r\n": "", utf16: "",
		"\n": "empty", text[:20]: "shorter", text + "\n" + text: "one word", strings.Repeat(text, 100): "larger",
	} {
		file := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Load(file)
		if want == "" && (err != nil || got.TokenKey() != s.TokenKey()) ||
			want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), text[:20])) {
			t.Errorf("%.80q: got %v, want %q", content, err, want)
		}
	}
}

func TestNeverPrinted(t *testing.T) {
	s := New()
	var out bytes.Buffer
	for _, v := range []any{s, *s, struct{ S *Secret }{s}, struct{ s Secret }{*s}, struct{ s *Secret }{s}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
	}
	if strings.Contains(out.String(), s.Reveal()) || !strings.Contains(out.String(), redacted) {
		t.Fatal(out.String())
	}
}

func TestKeysDiffer(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range []*Secret{nil, New(), New()} {
		node, _ := s.NodeKey()
		for _, key := range []string{fmt.Sprintf("%x", s.TokenKey()), fmt.Sprintf("%x", s.GossipKey()), s.AdminToken(), s.BackendPassword(), node} {
			if seen[key] {
				t.Fatalf("%s is derived twice", key)
			}
			seen[key] = true
		}
	}
}

func TestMutualTLS(t *testing.T) {
	ours, theirs := New(), New()
	handshake := func(client *tls.Config) error {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		defer l.Close()
		c := tls.Client(must(net.Dial("tcp", l.Addr().String())), client)
		defer c.Close()
		go func() { _ = c.Handshake() }()
		s := tls.Server(must(l.Accept()), ours.MutualTLS())
		defer s.Close()
		return s.Handshake()
	}
	if err := handshake(must(Parse([]byte(ours.Reveal()))).MutualTLS()); err != nil {
		t.Errorf("the same secret: %v", err)
	}
	stranger := theirs.MutualTLS()
	stranger.RootCAs = ours.MutualTLS().RootCAs
	if handshake(stranger) == nil {
		t.Error("another secret was accepted")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("\ufeff" + strings.Repeat("a", 40) + "\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := Parse(data); err == nil && must(Parse([]byte(s.Reveal()))).TokenKey() != s.TokenKey() {
			t.Fatal("a saved secret reads back differently")
		}
	})
}
