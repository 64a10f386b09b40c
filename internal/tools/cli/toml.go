package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

const maxTOML = 1 << 20

// entry is a key at the top of a TOML file.
type entry struct {
	key   string
	value any
	line  int
}

func readTOML(path string) ([]entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	defer f.Close()
	return parseTOML(path, f)
}

// parseTOML returns a file's keys in order. Its errors name the line and never show it, since it may
// hold a password.
func parseTOML(name string, in io.Reader) ([]entry, error) {
	content, err := text.Read(in, maxTOML)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	var values map[string]any
	if err := toml.Unmarshal(content, &values); err != nil {
		cause := strings.TrimPrefix(err.Error(), "toml: ")
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := bad.Position()
			if odd := oddCharacter(content, line, column); odd != "" {
				cause = odd
			}
			return nil, fmt.Errorf(`%s:%d: %s (write UTF-8 with plain spaces and straight quotes, as in retention = "24h" or data = 'C:\data')`, name, line, cause)
		}
		return nil, fmt.Errorf("%s: %s", name, cause)
	}
	var entries []entry
	var p unstable.Parser
	for p.Reset(content); p.NextExpression(); {
		keys := p.Expression().Key()
		keys.Next()
		key, line := string(keys.Node().Data), p.Shape(keys.Node().Raw).Start.Line
		if p.Expression().Kind != unstable.KeyValue {
			return nil, fmt.Errorf("%s:%d: the file has no sections; remove the line [%.40s]", name, line, key)
		}
		entries = append(entries, entry{key, values[key], line})
	}
	return entries, p.Error()
}

// oddCharacter names what stands at an error's position, if that is not ASCII. The parser would name its first byte.
func oddCharacter(content []byte, line, column int) string {
	lines := bytes.Split(content, []byte("\n"))
	if line < 1 || line > len(lines) || column < 1 || column > len(lines[line-1]) {
		return ""
	}
	rest := lines[line-1][column-1:]
	r, size := utf8.DecodeRune(rest)
	name := fmt.Sprintf("the character %q", r)
	switch {
	case r < utf8.RuneSelf:
		return ""
	case r == utf8.RuneError && size == 1:
		return fmt.Sprintf("the byte 0x%02X is not UTF-8, so the file was saved in another encoding", rest[0])
	case r == '\u00a0' || r == '\u202f':
		name = "a no-break space"
	case r == '\ufeff':
		name = "a byte-order mark"
	case unicode.In(r, unicode.Quotation_Mark):
		name = "a curly quote"
	case unicode.In(r, unicode.Dash):
		name = "a typographic dash"
	case unicode.IsSpace(r):
		name = "a typographic space"
	case !unicode.IsGraphic(r):
		name = "an invisible character"
	}
	return fmt.Sprintf("%s (%U) cannot stand here", name, r)
}
