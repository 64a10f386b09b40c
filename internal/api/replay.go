package api

import "context"

// MatchReplay is the subject of match.replay.
const MatchReplay = "tickmesh.api.match.replay"

// Replay is the request of match.replay.
type Replay struct {
	ID    string `json:"id"`
	Nonce string `json:"nonce,omitempty"`
	Zone  string `json:"zone,omitempty"`  // by default all
	After string `json:"after,omitempty"` // the "next" of the chunk before
	Limit int    `json:"limit,omitempty"` // of the chunk's bytes
}

// Chunk is the reply to match.replay: the next bytes of the file.
type Chunk struct {
	Nonce string `json:"nonce"`
	Data  []byte `json:"data"`
	Next  string `json:"next,omitempty"`
}

// Replay calls match.replay, for one chunk.
func (c Client) Replay(ctx context.Context, r Replay) (Chunk, error) {
	return call[Chunk](ctx, c, MatchReplay, r)
}
