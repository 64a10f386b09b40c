package cli

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/tickmesh/tickmesh/internal/transport/secret"
)

// printable spells out what a terminal would act on: control characters, and marks that turn text round.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// jsonWriter escapes what JSON allows in a string and a terminal still acts on, such as U+009B.
// Each Write must hold whole characters.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(p []byte) (int, error) {
	b := bytes.NewBuffer(make([]byte, 0, len(p)))
	for _, r := range string(p) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(b, `\u%04x`, unit)
		}
	}
	if _, err := w.Writer.Write(b.Bytes()); err != nil {
		return 0, err
	}
	return len(p), nil
}

// redact shows that something is hidden, as what it prints may be copied into a file of settings.
func redact(urls string) string { return secret.HideInURLs(urls, "xxxxx") }
