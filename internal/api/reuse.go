package api

import (
	"crypto/sha256"
	"strconv"

	"github.com/tickmesh/tickmesh/internal/protocol"
)

const digestSize = 16

// Digest is that of the settings, followed by that of the key if there is one. Equal digests mean the same request.
func (c Create) Digest() []byte {
	_, digest := c.Canonical()
	if c.Key == "" {
		return digest
	}
	key := sha256.Sum256([]byte(c.Key))
	return append(digest, key[:digestSize]...)
}

// RematchDigest is the Digest of the request for a match's rematch. No request of match.create has it, as those name a game.
func RematchDigest(nonce uint64) []byte {
	return Create{Key: "the rematch of " + strconv.FormatUint(nonce, 16)}.Digest()
}

// KeyOf returns the key's part of a Digest, which is empty for a request without one.
func KeyOf(digest []byte) string { return string(digest[min(len(digest), digestSize):]) }

// ParseNonce reads Match.Nonce. It returns 0 for an empty one.
func ParseNonce(text string) (uint64, error) {
	if text == "" {
		return 0, nil
	}
	nonce, err := strconv.ParseUint(text, 16, 64)
	if err != nil || nonce == 0 {
		return 0, Errorf(protocol.Invalid, "nonce: %.40q is not the hexadecimal nonce of a match", text)
	}
	return nonce, nil
}
