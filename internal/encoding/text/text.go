// Package text reads files as editors and shells save them.
package text

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxKeyFile is several times a system's bundle of authorities.
const maxKeyFile = 1 << 20

// Read returns UTF-8 as it is, and decodes what has a byte-order mark. The limit is in whole MiB.
func Read(in io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("larger than the limit of %d MiB", limit>>20)
	}
	return text, err
}

var endOfLine = regexp.MustCompile(`[ \t]*[\r\n]\s*`)

// ReadKeys reads a file of certificates, keys or NATS credentials, whose parsers take only plain lines.
func ReadKeys(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := Read(f, maxKeyFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return endOfLine.ReplaceAll(append(bytes.TrimSpace(text), '\n'), []byte("\n")), nil
}

// ReadKeyPair is tls.LoadX509KeyPair with ReadKeys.
func ReadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := ReadKeys(certFile)
	key, keyErr := ReadKeys(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		err = fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return pair, err
}
