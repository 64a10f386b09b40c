package cli

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
)

// size is a number of bytes, such as 4GiB or 500MB.
type size int64

var grouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}(\D|$)`)

func (s *size) UnmarshalText(text []byte) error {
	if grouped.Match(text) {
		return fmt.Errorf("%q could be thousands or a fraction; leave out the point, or give another number of decimals", text)
	}
	n, err := humanize.ParseBytes(string(text))
	// ParseBytes drops commas, and would read 1,5GB as 15GB.
	if err != nil || n > math.MaxInt64 || slices.Contains(text, ',') {
		return fmt.Errorf("%q is not a size such as 4GiB or 500MB", text)
	}
	*s = size(n)
	return nil
}

// String is exact, so that what --check prints can be read again.
func (s size) String() string {
	n, unit := int64(s), ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatInt(n, 10) + unit
}
