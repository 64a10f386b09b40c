package table

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFileIsReadAtEachLimitAndRefusedJustPastIt(t *testing.T) {
	const rows = "t_ms,v\n0,1\n"
	for want, test := range map[string]struct {
		limit int
		file  func(int) string
	}{
		"the limit of 7 days": {7 * 24 * 3600 * 1000, func(ms int) string { return fmt.Sprintf("%s%d,1", rows, ms) }},
		"the limit of 64 MiB": {64 << 20, func(size int) string {
			const start = "t_ms,v,note\n0,1,"
			return start + strings.Repeat("x", size-len(start))
		}},
		"no header": {20, func(lines int) string { return strings.Repeat("a title\n", lines) + rows }},
	} {
		if _, err := read(strings.NewReader(test.file(test.limit))); err != nil {
			t.Errorf("at %d: %v", test.limit, err)
		}
		if _, err := read(strings.NewReader(test.file(test.limit + 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("past %d: got %v, want %q", test.limit, err, want)
		}
	}
}
