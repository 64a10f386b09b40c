package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
)

// quietEvery is the time between two lines of progress, where they cannot replace each other.
const quietEvery = 10 * time.Second

// console writes results to standard output, and all else to standard error. Whatever goes through
// it is made harmless to a terminal.
type console struct {
	out, err io.Writer
	width    func() int // of the terminal on standard error; 0 if there is none

	mu     sync.Mutex
	live   int // the length of the line of progress that is on the terminal
	lastAt time.Time
}

func newConsole() *console {
	return &console{out: os.Stdout, err: os.Stderr, lastAt: time.Now(), width: func() int {
		width, _, _ := term.GetSize(int(os.Stderr.Fd()))
		return width
	}}
}

// say writes a line to standard error.
func (c *console) say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	fmt.Fprintln(c.err, printable(fmt.Sprintf(format, args...)))
}

// progress shows a line that the next one replaces.
func (c *console) progress(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := []rune(printable(fmt.Sprintf(format, args...)))
	if width := c.width(); width > 1 {
		// A line that wrapped could not be replaced.
		line = line[:min(len(line), width-1)]
		fmt.Fprintf(c.err, "\r%-*s", min(c.live, width-1), string(line))
		c.live = len(line)
	} else if time.Since(c.lastAt) >= quietEvery {
		c.lastAt = time.Now()
		fmt.Fprintln(c.err, string(line))
	}
}

// erase uses blanks, since not every Windows console knows escape sequences.
func (c *console) erase() {
	if c.live > 0 {
		fmt.Fprintf(c.err, "\r%*s\r", c.live, "")
		c.live = 0
	}
}

func (c *console) write(result []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	_, err := c.out.Write(result)
	return err
}

// result prints v as a JSON document if the flag asks for it, and otherwise what text writes.
func (c *console) result(flag jsonFlag, v any, text func(*page)) error {
	if flag.JSON {
		return c.encode(v, "  ")
	}
	var b bytes.Buffer
	p := page{tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)}
	text(&p)
	if err := p.w.Flush(); err != nil {
		return err
	}
	return c.write(b.Bytes())
}

func (c *console) encode(v any, indent string) error {
	var b bytes.Buffer
	enc := json.NewEncoder(jsonWriter{&b})
	enc.SetIndent("", indent)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return err
	}
	return c.write(b.Bytes())
}

// page is a result for people. The cells of rows that follow each other line up.
type page struct{ w *tabwriter.Writer }

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.w, strings.Join(texts, "\t"))
}

// rowf is a row of a label and a sentence.
func (p *page) rowf(label, format string, args ...any) { p.row(label, fmt.Sprintf(format, args...)) }

// lines adds a report that has its own layout.
func (p *page) lines(report fmt.Stringer) {
	for line := range strings.Lines(report.String()) {
		p.row(strings.TrimSuffix(line, "\n"))
	}
}
