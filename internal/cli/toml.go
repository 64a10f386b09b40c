package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/tickmesh/tickmesh/internal/text"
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
			line, _ := bad.Position()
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
