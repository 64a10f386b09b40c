// Package lenient reads JSON as the encoders of other languages write it, where that has only one
// meaning, and refuses it where encoding/json would silently change it.
package lenient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxRepairs bounds the values of one text that are read as another JSON type, as each costs a pass.
const maxRepairs = 256

// ErrTrailing is the error of a text that goes on after its value.
var ErrTrailing = errors.New("text follows the JSON object")

// Decode is json.Unmarshal, but that an unknown field is an error, an empty text is io.EOF, and:
//
//   - a whole number may have a fraction or an exponent, as GDScript and Lua write 4.0;
//   - {} and [] stand for each other, as Lua has only one empty table;
//   - a 64-bit integer may be a string of digits, as JavaScript has no other exact form;
//   - a byte order mark, which .NET's StreamWriter can add, is skipped.
func Decode(text []byte, v any) error {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	for repairs := 0; ; repairs++ {
		d := json.NewDecoder(bytes.NewReader(text))
		d.DisallowUnknownFields()
		err := d.Decode(v)
		if err == nil && d.InputOffset() != int64(len(text)) {
			return ErrTrailing
		}
		wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
		switch {
		case ok && repairs == 0: // so a text that encoding/json takes is read just as that reads it
			text = Integers(text)
		case !ok || repairs > maxRepairs || !repair(text, wrong):
			return err
		}
	}
}

// repair rewrites the value that an error is about, in place, and reports whether it could.
func repair(text []byte, wrong *json.UnmarshalTypeError) bool {
	// The offset is just past an opening bracket, or past a whole literal.
	at, kind := int(wrong.Offset)-1, wrong.Type.Kind()
	if at < 0 || at >= len(text) {
		return false
	}
	replaceEmpty := func(from, to string) bool {
		end := len(text) - len(bytes.TrimLeft(text[at+1:], " \t\r\n"))
		empty := end < len(text) && text[at] == from[0] && text[end] == from[1]
		if empty {
			text[at], text[end] = to[0], to[1]
		}
		return empty
	}
	switch {
	case wrong.Value == "object" && kind == reflect.Slice:
		return replaceEmpty("{}", "[]")
	case wrong.Value == "array" && (kind == reflect.Struct || kind == reflect.Map):
		return replaceEmpty("[]", "{}")
	case wrong.Value == "string" && (kind == reflect.Int64 || kind == reflect.Uint64) && text[at] == '"':
		start := bytes.LastIndexByte(text[:at], '"')
		if start < 1 || text[start-1] == '\\' || !isInteger(string(text[start+1:at])) {
			return false
		}
		text[start], text[at] = ' ', ' '
		return true
	}
	return false
}

func isInteger(s string) bool {
	digits := strings.TrimPrefix(s, "-")
	return digits == "0" || digits != "" && digits[0] != '0' && strings.Trim(digits, "0123456789") == ""
}

// Integers returns a copy of a text with its whole numbers written as integers, and its syntax as it was.
func Integers(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		n := 1
		switch c := text[0]; {
		case c == '"':
			for ; n < len(text) && text[n] != '"'; n++ {
				if text[n] == '\\' {
					n++
				}
			}
			n = min(n+1, len(text))
		case c == '-' || c >= '0' && c <= '9':
			n = len(text) - len(bytes.TrimLeft(text, "0123456789+-.eE"))
			out, text = append(out, whole(text[:n])...), text[n:]
			continue
		}
		out, text = append(out, text[:n]...), text[n:]
	}
	return out
}

// CheckStrings refuses what the decoder would read as U+FFFD, so that two names would become one: bytes
// that are not UTF-8, and the half of a surrogate pair that JavaScript leaves when it cuts an emoji.
func CheckStrings(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("is not UTF-8")
	}
	for i := 0; i < len(text); i++ {
		switch r := escaped(text[i:]); {
		case utf16.IsSurrogate(r):
			if utf16.DecodeRune(r, escaped(text[i+6:])) == utf8.RuneError {
				return fmt.Errorf("has %s, which is half of a surrogate pair, and no character", text[i:i+6])
			}
			i += 11
		case text[i] == '\\':
			i++
		}
	}
	return nil
}

// escaped returns the code of the \u escape that a text begins with, or 0.
func escaped(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	code, _ := strconv.ParseUint(string(text[2:6]), 16, 16) // 0 if it is malformed
	return rune(code)
}

// whole returns a number as an integer if it is exactly one, and has surely lost no digits on its way
// through a float: a double holds 53 bits, and Lua takes to exponents where it rounds to 14 digits.
func whole(number []byte) []byte {
	const longest = 64
	if !bytes.ContainsAny(number, ".eE") || len(number) > longest || !json.Valid(number) {
		return number
	}
	mantissa, _, exponent := strings.Cut(strings.ToLower(string(number)), "e")
	limit := float64(1 << 53)
	if exponent {
		limit = 1e14
	}
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil || f <= -limit || f >= limit {
		return number
	}
	integer := strconv.FormatInt(int64(f), 10)
	significant := func(s string) string { return strings.Trim(strings.Replace(s, ".", "", 1), "-0") }
	if float64(int64(f)) != f || significant(mantissa) != significant(integer) {
		return number
	}
	return []byte(integer)
}
