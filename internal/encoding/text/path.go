package text

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode"
)

var (
	variable    = regexp.MustCompile(`\$[{(A-Za-z_]|%[A-Za-z_]\w+%`)
	windowsPath = regexp.MustCompile(`^([A-Za-z]:[\\/]|\.{0,2}\\)`)
)

// Path returns the path that was meant where no shell has read it: a leading ~ is the home folder. What only
// a shell or another system would read as meant is refused, unless there is a file of that very name.
func Path(path string) (string, error) {
	_, err := os.Lstat(path)
	exists := err == nil
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		if exists {
			return "", fmt.Errorf("%q could be in the home folder or in the folder named ~ here; write the full path, or %q", path, "./"+path)
		}
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%q needs a home folder: %w", path, err)
		}
		return Path(filepath.Join(home, rest))
	}
	if doubt := doubtAbout(path); doubt != "" && !exists {
		return "", fmt.Errorf("%q %s", path, doubt)
	}
	return path, nil
}

func doubtAbout(path string) string {
	const quotes = "\"'‘’“”„"
	switch {
	case strings.HasPrefix(path, "~"):
		return "begins with ~, which is read only as your own home folder, as in ~/tickmesh; write the full path"
	case strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) }):
		return `has a control character or an invisible one; in TOML, write a path with backslashes in single quotes, as 'C:\temp'`
	case path != strings.TrimSpace(path):
		return "begins or ends with a space"
	case path != strings.Trim(path, quotes):
		return "has quotes as part of its name; leave them out"
	case variable.MatchString(path):
		return "has a variable, which is not expanded here; write the full path"
	case strings.Contains(path, "://"):
		return "is a URL, and not a path"
	case runtime.GOOS != "windows" && windowsPath.MatchString(path):
		return "is a path for Windows"
	}
	return ""
}
