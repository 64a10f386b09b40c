package core

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for body, want := range map[string]string{
		``:                          "",
		" {\"id\": \"m\"}\r\n":      "",
		`{"id": 1}`:                 "id: a JSON number",
		`{"data": "not base64"}`:    "data: illegal base64",
		`{"base64": 1}`:             `the request is not the JSON object that it should be: unknown field "base64"`,
		`[1]`:                       "the request is not the JSON object",
		`{"id": "m"`:                "the request is not the JSON object",
		`{} {}`:                     "the request goes on",
		`{}}`:                       "the request goes on",
		"{\"key\": \"\xff\"}":       "the request is not UTF-8",
		strings.Repeat(" ", 64<<10): "",
		strings.Repeat(" ", 65537):  "the request has 65537 bytes",
	} {
		err := decode([]byte(body), new(api.Command))
		if (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", body, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"id":"m","game":"relay","mode":"trailing","tick":"20ms","delays":["0s","1s"],"min_players":0,"seed":7,"options":{"a":[1]}}`))
	f.Add([]byte(`{"game":"arena","mode":"bucket","playout":"auto","late":"drop","replication":"state","budget":2000,"idle_timeout":"1h"}`))
	f.Add([]byte(`{"id":"m","player":"é","team":"red","data":"aGk=","via":"n1"}`))
	f.Add([]byte(`{"id":"m","key":"k","data":null}]`))
	f.Add([]byte(`{"status":"running","open":true,"limit":1e3}`))
	f.Add([]byte("\ufeff" + `{"game":"relay","tick":"60Hz","window":"50ms","max_players":4.0,"seed":"7","zones":{}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		create := new(api.Create)
		for _, request := range []any{new(api.Join), new(api.Command), new(api.List), new(api.Watch), new(api.Kick), create} {
			if err := decode(body, request); err != nil {
				if len(err.Error()) > 1000 {
					t.Fatalf("an error of %d bytes", len(err.Error()))
				}
			} else if text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(text) > 0 && (!json.Valid(text) || !utf8.Valid(body)) {
				t.Fatalf("%q passed as %T", body, request)
			}
		}
		// What the API lets in, the journal must be able to read back.
		if spec, err := create.Spec(); err == nil {
			if _, err := protocol.ConfigOf(spec); err != nil {
				t.Fatalf("%s gave a spec that is refused later: %v", body, err)
			}
		}
	})
}
