package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxTime is the longest that a recording may last.
const maxTime = 7 * 24 * time.Hour

// grouped matches what could be a fraction as well as a number of thousands.
var grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)

// thousands match a number whose first mark can only be grouping its digits, as in 1 200, 1,200.5 and 1.200.000.
var thousands = []*regexp.Regexp{
	regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(['’\p{Zs}])\d{3}(?:['’\p{Zs}]\d{3})*(?:[.,]\d+)?$`),
	regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(,)\d{3}(?:(?:,\d{3})+|(?:,\d{3})*\.\d+)$`),
	regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\.)\d{3}(?:(?:\.\d{3})+|(?:\.\d{3})*,\d+)$`),
}

// bare returns a cell without its column's unit, and without such a mark, which it also returns.
func bare(column, cell string) (number, mark string) {
	if strings.HasSuffix(column, "_ms") {
		cell = strings.TrimSpace(strings.TrimSuffix(cell, "ms"))
	}
	for _, pattern := range thousands {
		if parts := pattern.FindStringSubmatch(cell); parts != nil {
			return strings.ReplaceAll(cell, parts[1], ""), parts[1]
		}
	}
	return cell, ""
}

// plain undoes a locale's decimal comma and typographic minus.
var plain = strings.NewReplacer(",", ".", "\u2212", "-")

// Row is one row, valid until the next. Its methods take a column that Read was given.
type Row struct {
	header *header
	cells  []string
}

// Text returns a cell without the space around it.
func (r Row) Text(column string) string { return r.cells[slices.Index(r.header.names, column)] }

// missing is how R, pandas, spreadsheets, databases and ping tools write that there is no value.
var missing = strings.Fields(`na n/a #n/a #na #nv <na> nan null none nil \n - -- – — * lost timeout`)

// Missing reports whether a cell is empty, or says that it has no value.
func (r Row) Missing(column string) bool {
	cell := strings.ToLower(r.Text(column))
	return cell == "" || slices.Contains(missing, cell)
}

// Float returns a number from low to high.
func (r Row) Float(column string, low, high float64) (float64, error) {
	cell := r.Text(column)
	number, _ := bare(column, cell)
	if grouped.MatchString(number) && strings.Contains(number, r.header.thousands()) {
		return 0, fmt.Errorf("%s is %q, which could be thousands or a fraction; leave out the mark, or give another number of decimals", column, cell)
	}
	v, err := strconv.ParseFloat(plain.Replace(number), 64)
	if err != nil || !(v >= low && v <= high) {
		return 0, fmt.Errorf("%s is %.40q, want a number from %.0f to %.0f", column, cell, low, high)
	}
	return v, nil
}

// Int returns a whole number from low to high.
func (r Row) Int(column string, low, high int64) (int64, error) {
	v, err := r.Float(column, float64(low), float64(high))
	if err == nil && v != math.Trunc(v) {
		err = fmt.Errorf("%s is %.40q, want a whole number", column, r.Text(column))
	}
	return int64(v), err
}

// Bool returns a cell of 0 or 1, true or false, or yes or no.
func (r Row) Bool(column string) (bool, error) {
	switch strings.ToLower(r.Text(column)) {
	case "true", "t", "yes", "y":
		return true, nil
	case "false", "f", "no", "n":
		return false, nil
	}
	v, err := r.Int(column, 0, 1)
	return v == 1, err
}

// Timeline reads the column t_ms. The zero value is ready for use.
type Timeline struct {
	// Times has one entry a row, counted from the first row, in whole microseconds.
	Times []time.Duration
	first float64
	last  string
}

// Add takes the next row, whose time must be later than the last.
func (t *Timeline) Add(r Row) error {
	ms, err := r.Float("t_ms", 0, 1<<53)
	if err != nil {
		return err
	}
	if len(t.Times) == 0 {
		t.first = ms
	}
	if ms-t.first > float64(maxTime.Milliseconds()) {
		return fmt.Errorf("t_ms is %.40s, over the limit of 7 days after the first row", r.Text("t_ms"))
	}
	at := time.Duration(math.Round(max(ms-t.first, 0)*1000)) * time.Microsecond
	if n := len(t.Times); n > 0 && at <= t.Times[n-1] {
		return fmt.Errorf("t_ms is %.40s after %.40s; it must rise", r.Text("t_ms"), t.last)
	}
	t.Times, t.last = append(t.Times, at), r.Text("t_ms")
	return nil
}

// Step returns the median time between rows, or a second if there is one row.
func (t *Timeline) Step() time.Duration {
	if len(t.Times) < 2 {
		return time.Second
	}
	steps := make([]time.Duration, len(t.Times)-1)
	for i := range steps {
		steps[i] = t.Times[i+1] - t.Times[i]
	}
	slices.Sort(steps)
	return steps[len(steps)/2]
}

// Length returns the time of one loop, in which the last row lasts a Step.
func (t *Timeline) Length() time.Duration { return t.Times[len(t.Times)-1] + t.Step() }
