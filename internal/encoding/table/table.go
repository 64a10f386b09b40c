// Package table reads CSV files of numbers as editors and spreadsheets save them.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/tickmesh/tickmesh/internal/encoding/text"
)

const (
	// MaxBytes is the largest file, as UTF-8.
	MaxBytes = 64 << 20
	// maxPreamble is how many lines may come before the header.
	maxPreamble = 20
)

// Read calls each for every row that is not empty, and needs at least one. The
// header must name the columns, in any order and case; other columns are
// ignored. An error, also one from each, starts with the name and the line.
func Read(name string, in io.Reader, columns []string, each func(Row) error) error {
	content, err := text.Read(in, MaxBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}

	// Spreadsheets on macOS can end lines with a lone CR, which encoding/csv does not.
	content = bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))

	h := findHeader(content, columns)
	if err := h.check(columns); err != nil {
		return fmt.Errorf("%s:%d: %w", name, h.line, err)
	}
	h.thousands = sync.OnceValue(func() string { return h.thousandsMark(content[h.end:], columns) })
	r, rows := newReader(content[h.end:], h.separator), 0
	for {
		cells, err := r.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("%s:%d: %w", name, h.line+bad.StartLine, bad.Err)
		} else if err != nil {
			break // text in memory has no other error than its end
		}
		line, _ := r.FieldPos(0)
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if empty(cells) {
			continue
		}
		if err = h.fit(cells); err == nil {
			err = each(Row{&h, cells})
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", name, h.line+line, err)
		}
		rows++
	}
	if rows == 0 {
		return fmt.Errorf("%s:%d: no rows after the header", name, h.line)
	}
	return nil
}

type header struct {
	names     []string
	separator rune
	line      int
	end       int // the offset of the next line
	found     int // how many of the wanted columns it names
	width     int // cells up to the last wanted column
	thousands func() string
}

// thousandsMark returns the mark that may group thousands: the one that the file's numbers do not show to be
// their decimal mark, or failing that, the one that is unusual with its separator.
func (h *header) thousandsMark(rows []byte, columns []string) string {
	var point, comma bool
	for r := newReader(rows, h.separator); ; {
		cells, err := r.Read()
		if err != nil {
			break
		}
		for i, cell := range cells[:min(len(cells), h.width)] {
			if number, mark := bare(h.names[i], strings.TrimSpace(cell)); slices.Contains(columns, h.names[i]) && !grouped.MatchString(number) {
				point = point || mark == "," || strings.Count(number, ".") == 1
				comma = comma || mark == "." || strings.Count(number, ",") == 1
			}
		}
	}
	if comma && !point || comma == point && h.separator == ';' {
		return "."
	}
	return ","
}

// findHeader returns the first line, and the separator, that name the most columns.
func findHeader(content []byte, columns []string) header {
	best := header{line: 1}
	number, end := 0, 0
	for line := range bytes.Lines(content) {
		number++
		if number > maxPreamble+1 || best.found == len(columns) {
			break
		}
		end += len(line)
		for _, separator := range ",;\t" {
			names, err := newReader(line, separator).Read()
			if err != nil {
				continue
			}
			h := header{names: names, separator: separator, line: number, end: end}
			for i := range names {
				names[i] = columnName(names[i])
			}
			for _, column := range columns {
				if i := slices.Index(names, column); i >= 0 {
					h.found++
					h.width = max(h.width, i+1)
				}
			}
			if h.found > best.found {
				best = h
			}
		}
	}
	return best
}

// columnName reads "Up ms", "up-ms" and "up (ms)" as up_ms.
func columnName(cell string) string {
	words := strings.FieldsFunc(strings.ToLower(cell), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("-()[]", r) })
	return strings.Join(words, "_")
}

func (h *header) check(columns []string) error {
	want := strings.Join(columns, ",")
	if h.found == 0 {
		return fmt.Errorf("no header; want %s, in UTF-8 or in UTF-16 with a byte-order mark", want)
	}
	for _, column := range columns {
		if i := slices.Index(h.names, column); i < 0 {
			return fmt.Errorf("the header has no column %s; want %s", column, want)
		} else if slices.Contains(h.names[i+1:], column) {
			return fmt.Errorf("the header has the column %s twice", column)
		}
	}
	return nil
}

// fit refuses a row that was cut short, or that a decimal comma has shifted.
func (h *header) fit(cells []string) error {
	if len(cells) < h.width {
		return fmt.Errorf("%d cells, but the header has %d; keep the separators of empty cells", len(cells), len(h.names))
	}
	for i, cell := range cells {
		if cell != "" && (i >= len(h.names) || i >= h.width && h.names[i] == "") {
			return fmt.Errorf("cell %d (%.40q) has no column in the header; a decimal comma needs ; between cells", i+1, cell)
		}
	}
	return nil
}

func newReader(content []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(content))
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = separator, -1, true
	r.TrimLeadingSpace = separator != '\t' // or it would swallow empty cells
	return r
}

func empty(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" })
}
