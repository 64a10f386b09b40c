package lenient

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

type target struct {
	N    int
	ID   *uint64
	Name string
	List []int
	Sub  struct{ List []string }
	Raw  json.RawMessage
}

func TestWhatOtherLanguagesWrite(t *testing.T) {
	for text, plain := range map[string]string{
		`{"n": 4.0, "list": [-0.0, 1e3, 2.50E+1, -7.000]}`:              `{"n": 4, "list": [0, 1000, 25, -7]}`,
		`{"id": 9007199254740991.0}`:                                    `{"id": 9007199254740991}`,
		`{"id": 18446744073709551615}`:                                  `{"id": 18446744073709551615}`,
		` {"id":"18446744073709551615","n":1}`:                          `{"id": 18446744073709551615, "n": 1}`,
		`{"list": { }, "sub": []}`:                                      `{"list": []}`,
		`{"sub": {"list": {}}}`:                                         `{"sub": {"list": []}}`,
		`[]`:                                                            `{}`,
		"\ufeff" + `{"Name": "\uD83D\uDE00\/", "Id": null}`:             `{"name": "😀/"}`,
		`{"name": "4.0 \" 4.0 \\ud800", "n": 1.0, "raw": [4.0,4.5,{}]}`: `{"name": "4.0 \" 4.0 \\ud800", "n": 1, "raw": [4,4.5,{}]}`,
	} {
		var got, want target
		if err := json.Unmarshal([]byte(plain), &want); err != nil {
			t.Fatal(err)
		}
		if err := cmp.Or(CheckStrings([]byte(text)), Decode([]byte(text), &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
}

func TestWhatIsAmbiguousIsRefused(t *testing.T) {
	for text, mention := range map[string]string{
		`{"n": 4.5}`: "4.5", `{"n": 4.00000000000000000001}`: "4.0", `{"n": 1e-999}`: "1e-999", `{"n": "4"}`: "string", `{"n": 04.0}`: "invalid",
		`{"id": 9007199254740993.0}`: "9007199254740993.0", `{"id": 1.2345678901235e+14}`: "e+14", `{"id": "1e3"}`: "string", `{"id": "x\"1"}`: "string",
		`{"name": {}}`: "object", `{"list": {"1": 2}}`: "object", `{"sub": [1]}`: "array", `{"name": 76561198012345678}`: "number",
		`{"name": "a\ud83d"}`: "surrogate", `{"name": "\ude00\ud83d"}`: "surrogate", "{\"name\": \"\xff\"}": "UTF-8", `{} 1`: "follows",
	} {
		if err := cmp.Or(CheckStrings([]byte(text)), Decode([]byte(text), new(target))); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

// FuzzDecode holds Decode to encoding/json: no text gains or loses its syntax, and no value changes.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"n": 4.0, "id": "5", "list": {}, "name": "\ud83d\ude00", "raw": [1e3, -0.0, 1.5]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = CheckStrings(text), Decode(text, new(target))
		normal := Integers(text)
		var got, want any
		if (json.Unmarshal(normal, &got) == nil) != (json.Unmarshal(text, &want) == nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s becomes %s", text, normal)
		}
	})
}
