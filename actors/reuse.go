package actors

import (
	"context"
	"errors"

	"github.com/tickmesh/tickmesh/cluster/journalwriter"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/protocol/master"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

// OtherMatch refuses a call that is for an earlier match with the same id. It does not reach backends.
const OtherMatch = "other_match"

// startJournal writes a new zone's first record, after the journal of the match whose id it takes, if there is one.
func (e *Env) startJournal(ctx context.Context, m *pb.Create, module, record []byte) (*journalwriter.Writer, error) {
	id, secondary := ZoneID(protocol.KeyOf(m.Spec)), protocol.SecondaryZone(m.Spec)
	if m.Succeeds == nil && !secondary {
		return e.firstJournal(ctx, id, module, record)
	}
	tail, err := e.Journal.Tail(ctx, id)
	if errors.Is(err, schema.ErrNotFound) {
		return e.firstJournal(ctx, id, module, record)
	}
	if err != nil {
		return nil, err
	}
	if !ofEarlierMatch(tail, m.Spec) {
		return nil, schema.ErrExists
	}
	state, err := master.ReadState(nil, tail.Records)
	if err != nil || !secondary && state.Spec.Nonce != m.GetSucceeds() {
		return nil, schema.ErrExists
	}
	if err := e.Journal.NoteModule(ctx, tail.ID, module); err != nil {
		return nil, err
	}
	return journalwriter.Recreate(ctx, e.Journal, tail, schema.Earlier{Nonce: state.Spec.Nonce, Request: state.Roster.RequestDigest}, e.Self, record)
}

func (e *Env) firstJournal(ctx context.Context, id schema.ZoneID, module, record []byte) (*journalwriter.Writer, error) {
	id, err := e.Journal.Place(ctx, id)
	if err == nil {
		err = e.Journal.NoteModule(ctx, id, module)
	}
	if err != nil {
		return nil, err
	}
	return journalwriter.Create(ctx, e.Journal, id, e.Self, record)
}

// ofEarlierMatch reports whether a journal was closed by another match with the same id as spec's.
// One that lost its settings has no nonce, and counts as another's: a zone of this match closes only once the main
// one knows of it, and is then not made again.
func ofEarlierMatch(tail *schema.History, spec *pb.Spec) bool {
	final, _ := finalState(tail, nil)
	return final != nil && final.Spec.Nonce != spec.Nonce
}
