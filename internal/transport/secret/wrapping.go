package secret

import (
	"fmt"
	"regexp"
)

// exactly, before a secret, says that every character of the next word belongs to it.
const exactly = "exactly "

// wrappings are what comes along when a secret is copied out of a script, a document or another file. Taking
// one off would change the keys of a cluster that has run with it, so they are refused.
var wrappings = []struct {
	what    string
	pattern *regexp.Regexp
}{
	{"quotes", regexp.MustCompile("^(\".*\"|'.*'|`.*`)$")},
	{"a name before it", regexp.MustCompile(`(?i)^[{"']*[\w-]*(secret|key|token)[\w-]*["']?[=:].{32,}$`)},
	{"a backend's user before it", regexp.MustCompile(`^` + BackendUser + `\b[^:]*:.{32,}$`)},
	{"punctuation or an escape beside it", regexp.MustCompile(`(?i)^(\W+[0-9a-f]{64}(\W|\\[rn])*|[0-9a-f]{64}(\W|\\[rn])+)$`)},
}

func checkWrapping(word string) error {
	for _, w := range wrappings {
		if w.pattern.MatchString(word) {
			return fmt.Errorf("the secret has %s, which would make it another secret. Remove that; or, if the cluster has run "+
				"with this very file, keep its keys by writing %q at the start of the line", w.what, exactly)
		}
	}
	return nil
}
