package cli

import (
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

// mapper makes every command read the flags of a type with a function, which takes them as people write them.
func mapper[T any](parse func(string) (T, error)) kong.Option {
	return kong.TypeMapper(reflect.TypeFor[T](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		token, err := ctx.Scan.PopValue("value")
		if err != nil {
			return err
		}
		value, err := parse(strings.TrimSpace(token.String()))
		target.Set(reflect.ValueOf(value))
		return err
	}))
}

// baseOf keeps a leading zero from making a number octal.
func baseOf(number string) int {
	if strings.Trim(number, "+-0123456789") == "" {
		return 10
	}
	return 0
}

func parseInt(s string) (int, error) {
	n, err := strconv.ParseInt(s, baseOf(s), 0)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", s)
	}
	return int(n), nil
}

func parseUint(s string) (uint64, error) {
	n, err := strconv.ParseUint(s, baseOf(s), 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 up", s)
	}
	return n, nil
}

var (
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(\pL+)\s*`)
	// units lacks months and years, which have no fixed length.
	units = map[time.Duration]string{
		time.Millisecond: "ms msec millisecond milliseconds", time.Second: "s sec secs second seconds",
		time.Minute: "m min mins minute minutes", time.Hour: "h hr hrs hour hours",
		24 * time.Hour: "d day days", 7 * 24 * time.Hour: "w week weeks",
	}
)

// parseDuration takes what Go does, and also days, weeks, spaces and whole words.
func parseDuration(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s); err == nil {
		return d, nil
	}
	var sum float64
	for rest := s; ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			break
		}
		n, _ := strconv.ParseFloat(part[1], 64)
		unit := unitOf(part[2])
		sum += n * float64(unit)
		if unit == 0 || sum >= math.MaxInt64 {
			break
		}
		rest = rest[len(part[0]):]
		if rest == "" {
			return time.Duration(math.Round(sum)), nil
		}
	}
	return 0, fmt.Errorf("expected duration with a unit, such as 90s, 10m, 48h or 7d, but got %.40q", s)
}

func unitOf(word string) time.Duration {
	for unit, names := range units {
		// M may be a month.
		if word != "M" && strings.Contains(" "+names+" ", " "+strings.ToLower(word)+" ") {
			return unit
		}
	}
	return 0
}

func parseLevel(s string) (level slog.Level, err error) {
	switch strings.ToLower(s) {
	case "warning":
		return slog.LevelWarn, nil
	case "err":
		return slog.LevelError, nil
	case "information":
		return slog.LevelInfo, nil
	}
	if level.UnmarshalText([]byte(s)) != nil {
		return 0, fmt.Errorf("%.40q is not debug, info, warn or error", s)
	}
	return level, nil
}

// isPath reports whether a flag names a file or a folder, or may.
func isPath(f *kong.Flag) bool { return strings.Contains(f.PlaceHolder, "FILE") || f.Name == "data" }

// expandFlagPaths puts a flag's value, or each of its values, through text.Path.
func expandFlagPaths(f *kong.Flag, value reflect.Value) error {
	if !isPath(f) {
		return nil
	}
	values := []reflect.Value{value}
	if value.Kind() == reflect.Slice {
		values = nil
		for i := range value.Len() {
			values = append(values, value.Index(i))
		}
	}
	for _, v := range values {
		if strings.HasPrefix(f.PlaceHolder, "SPEC") && !strings.HasPrefix(v.String(), "~") {
			continue
		}
		path, err := text.Path(v.String())
		if err != nil {
			return err
		}
		v.SetString(path)
	}
	return nil
}

// expandPaths does so for all the flags of a command. A shell leaves the ~ of --flag=~/file alone.
func expandPaths(parsed *kong.Context) error {
	for _, f := range parsed.Flags() {
		if err := expandFlagPaths(f, f.Target); err != nil {
			return fmt.Errorf("--%s: %w", f.Name, err)
		}
	}
	return nil
}
