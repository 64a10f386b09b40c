package guests

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/wasm/abi"
)

// unalike finds where the libraries may differ from Go, by design: C's strings and numbers have limits, and a fraction
// that is too small for a float to hold passes for a whole number.
var unalike = regexp.MustCompile(`\\u0000|[0-9.]{17,}[.eE]|\.[0-9]{8,}|[0-9]{9,}\.[0-9]*[1-9]|[0-9eE.+-]{60}|[eE]-0*[0-9]{3}`)

// rawUnlessNull is how the libraries take an option as it was written.
type rawUnlessNull []byte

func (r *rawUnlessNull) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*r = bytes.Clone(text)
	}
	return nil
}

// FuzzOptions compares the libraries' readers of options with Go's. They must survive any bytes at all.
func FuzzOptions(f *testing.F) {
	for _, options := range []string{``, ` {} `, `[ ]`, `null`, `[1]`, `7`, `"n"`, `{"m": 1}`, `{"": 1}`, `{"n"`, `{"text":"\u`, `{"any":[[}`,
		`{"n": -5, "x": 1.5e-3, "on": false, "text": "a\"\\\/\b\f\n\r\té\u00e9\u20ac\ud83d\ude00\ud83d.", "any": {"a": ["}", {}], "b": 1}}`,
		"{\n\"\\u004e\" :\t4.0 , \"ON\":null,\"n\":1e3}", `{"n": "-9223372036854775808"}`, `{"n": 9223372036854775807}`,
		`{"n": 9223372036854775808}`, `{"n": 18446744073709551617}`, `{"n": "007"}`, `{"n": "+7"}`, `{"n": ""}`, `{"n": "-0"}`, `{"n": 4.5}`,
		`{"n": 1e14}`, `{"n": "4.0"}`, `{"n": true}`, `{"x": "1"}`, `{"x": 1e999}`, `{"on": 1}`, `{"text": 1}`, `{"text": ["a"]}`} {
		f.Add([]byte(options))
	}
	games := map[string]game.Game{"c": load(f, probes+"c"), "rust": load(f, probes+"rust")}
	f.Fuzz(func(t *testing.T, options []byte) {
		o := struct {
			N    int64
			X    float64
			On   bool
			Text string
			Any  rawUnlessNull
		}{N: 1, X: 2, On: true, Text: "none"}
		setup := game.Setup{Options: options}
		wantErr := setup.DecodeOptions(&o)
		want, _ := binary.Append(nil, binary.LittleEndian, struct {
			N  int64
			X  float64
			On bool
		}{o.N, o.X, o.On})
		want = abi.Writer(want).Text(o.Text)
		comparable := (len(options) == 0 || json.Valid(options)) && utf8.Valid(options) && len(options) < 250 && !unalike.Match(options)
		for language, g := range games {
			got, err := g.Level(setup)
			if !comparable {
				continue
			}
			rest, alike := bytes.CutPrefix(got, want)
			// Go rewrites the numbers in a raw value when another option is written as 4.0.
			alike = alike && (bytes.Equal(rest, abi.Writer{}.Bytes(o.Any)) || bytes.ContainsAny(rest, ".eE"))
			if (err == nil) != (wantErr == nil) || err == nil && !alike || err != nil && !strings.HasPrefix(err.Error(), "options: ") {
				t.Errorf("%s reads %s as %q, %v; Go as %+v, %v", language, options, got, err, o, wantErr)
			}
		}
	})
}

func TestAWrongOptionIsNamed(t *testing.T) {
	eachProbe(t, func(t *testing.T, g game.Game, _ string) {
		for options, want := range map[string]string{`{"laps": 3}`: `options: unknown field "laps"`, `{"n": 0.5}`: `options: "n" must be an integer`} {
			if _, err := g.Level(game.Setup{Options: []byte(options)}); err == nil || err.Error() != want {
				t.Errorf("%s gives %v, want %s", options, err, want)
			}
		}
	})
}
