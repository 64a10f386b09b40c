package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
)

const variablePrefix = "TICKMESH_"

// settings is the flags of serve, and where each value came from. Kong's own resolvers would put a
// file above a variable, and cannot name a line.
type settings struct {
	flags  []*kong.Flag
	source map[string]string // by flag; a default has none
}

func keyOf(flag string) string      { return strings.ReplaceAll(flag, "-", "_") }
func variableOf(flag string) string { return variablePrefix + strings.ToUpper(keyOf(flag)) }

// loadSettings fills in the flags that the command line left out. The path is a flag's own target,
// since a variable may be what names the file.
func loadSettings(parsed *kong.Context, path *string) (*settings, error) {
	s := &settings{source: map[string]string{}}
	for _, step := range parsed.Path {
		if step.Flag != nil {
			s.source[step.Flag.Name] = "--" + step.Flag.Name
		}
	}
	for _, f := range parsed.Selected().Flags {
		if f.Hidden {
			continue
		}
		s.flags = append(s.flags, f)
		// An empty variable counts as unset, which is how Compose passes one that it does not have.
		if text := os.Getenv(variableOf(f.Name)); text != "" {
			if err := s.set(f, text, variableOf(f.Name)); err != nil {
				return nil, err
			}
		}
	}
	if *path != "" {
		if err := s.load(*path); err != nil {
			return nil, err
		}
	}
	for _, f := range s.flags {
		if list, ok := f.Target.Addr().Interface().(*[]string); ok {
			*list = strings.FieldsFunc(strings.Join(*list, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		}
	}
	return s, nil
}

func (s *settings) load(path string) error {
	entries, err := readTOML(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source := fmt.Sprintf("%s:%d", path, entry.line)
		i := slices.IndexFunc(s.flags, func(f *kong.Flag) bool { return keyOf(f.Name) == entry.key && f.Name != "config" })
		if i < 0 {
			hint := "`serve --help` lists them"
			if key := keyOf(strings.ToLower(entry.key)); key != entry.key &&
				slices.ContainsFunc(s.flags, func(f *kong.Flag) bool { return keyOf(f.Name) == key }) {
				hint = "write " + key
			}
			return fmt.Errorf("%s: %.40q is not a setting; %s", source, entry.key, hint)
		}
		text, err := textOf(entry.value, s.flags[i])
		if err != nil {
			return fmt.Errorf("%s: %s: %w", source, entry.key, err)
		}
		if isPath(s.flags[i]) && s.source[s.flags[i].Name] == "" && onlyBeside(path, text) {
			return fmt.Errorf("%s: %s: %q begins at the working folder, where there is none, but there is one beside this file; write the full path",
				source, entry.key, text)
		}
		if err := s.set(s.flags[i], text, source+": "+entry.key); err != nil {
			return err
		}
	}
	return nil
}

// onlyBeside reports whether a relative path leads somewhere from a file's folder, and nowhere from the working one.
func onlyBeside(file, path string) bool {
	_, here := os.Stat(path)
	_, there := os.Stat(filepath.Join(filepath.Dir(file), path))
	return path != "" && !filepath.IsAbs(path) && here != nil && there == nil
}

// set parses a value, and keeps it unless a stronger source came first.
func (s *settings) set(f *kong.Flag, text, source string) error {
	if !isPath(f) {
		text = strings.TrimSpace(text) // a file of variables from Windows leaves a CR on each
	}
	value := reflect.New(f.Target.Type()).Elem()
	if err := f.Parse(kong.ScanFromTokens(kong.Token{Type: kong.FlagValueToken, Value: text}), value); err != nil {
		return fmt.Errorf("%s: %s", source, strings.TrimPrefix(err.Error(), f.ShortSummary()+": "))
	}
	if s.source[f.Name] != "" {
		return nil
	}
	if err := expandFlagPaths(f, value); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	f.Target.Set(value)
	s.source[f.Name] = source
	return nil
}

// textOf spells a TOML value as it would be on the command line.
func textOf(value any, f *kong.Flag) (string, error) {
	list := f.Target.Kind() == reflect.Slice || f.Name == "nats-url"
	switch v := value.(type) {
	case string, int64:
		return fmt.Sprint(v), nil
	case float64:
		if f.Target.Kind() == reflect.String {
			return "", errors.New("it takes a string; put the value in quotes")
		}
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case bool:
		if f.IsBool() {
			return fmt.Sprint(v), nil
		}
	case []any:
		var texts []string
		for _, item := range v {
			if text, ok := item.(string); ok {
				texts = append(texts, text)
			}
		}
		if list && len(texts) == len(v) {
			return strings.Join(texts, ","), nil
		}
	}
	if list {
		return "", errors.New("it takes a list of strings")
	}
	return "", errors.New("it takes one string or number")
}

// locate replaces the flag's name at the start of an error by where its value came from.
func (s *settings) locate(err error) error {
	name, rest, _ := strings.Cut(err.Error(), ": ")
	if source := s.source[name]; source != "" {
		return fmt.Errorf("%s: %s", source, rest)
	}
	return err
}

// print writes the settings as a TOML file that gives the same node, but for what is hidden in URLs.
func (s *settings) print(e *env, format jsonFlag) error {
	values := map[string]any{}
	var lines [][]any
	for _, f := range s.flags {
		if f.Group == nil {
			continue // about this run, and not about the node
		}
		key, value := keyOf(f.Name), f.Target.Interface()
		if text, ok := value.(fmt.Stringer); ok {
			value = text.String()
		}
		if text, ok := value.(string); ok && (key == "nats_url" || key == "otlp") {
			value = redact(text)
		}
		values[key] = value
		line, err := toml.Marshal(map[string]any{key: value})
		if err != nil {
			return err
		}
		source := strings.TrimSuffix(cmp.Or(s.source[f.Name], "default"), ": "+key)
		lines = append(lines, []any{strings.TrimSpace(string(line)), "# " + source})
	}
	return e.result(format, values, func(p *page) {
		for _, line := range lines {
			p.row(line...)
		}
	})
}

// strayVariables returns the TICKMESH_* variables that no command reads. They are not an error, since
// Kubernetes makes some up for a Service named tickmesh.
func strayVariables(app *kong.Application) []string {
	known := map[string]bool{}
	for _, command := range app.Children {
		for _, f := range command.Flags {
			known[variableOf(f.Name)] = known[variableOf(f.Name)] || command.Name == "serve" || len(f.Envs) > 0
		}
	}
	var stray []string
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, variablePrefix) && !known[name] {
			stray = append(stray, name)
		}
	}
	return stray
}
