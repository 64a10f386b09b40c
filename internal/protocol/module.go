package protocol

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
)

// MaxClientModule is the most bytes that a module for players has, once the sandbox has rewritten it.
const MaxClientModule = 64 << 20

// CompressModule returns the form in which players get a module.
func CompressModule(code []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(code) // a buffer does not fail
	_ = w.Close()
	return b.Bytes()
}

// ExpandModule is the reverse of CompressModule, and checks the result against its hash.
func ExpandModule(compressed, hash []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("the module is damaged: %w", err)
	}
	code, err := io.ReadAll(io.LimitReader(r, MaxClientModule))
	if err != nil {
		return nil, fmt.Errorf("the module is damaged: %w", err)
	}
	if sum := sha256.Sum256(code); !bytes.Equal(sum[:], hash) {
		return nil, errors.New("the module does not have the hash that its match names")
	}
	return code, nil
}
