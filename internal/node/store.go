package node

import (
	"context"
	"errors"

	"github.com/tickmesh/tickmesh/internal/api"
	"github.com/tickmesh/tickmesh/internal/core"
	"github.com/tickmesh/tickmesh/internal/protocol"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

// storeHandlers answers the requests that need the real store, which the core knows nothing of.
func storeHandlers(s *store.Store, j *journal.Store) map[string]core.Handler {
	status := func(ctx context.Context, _ string, _ struct{}) (api.Store, error) {
		status, err := s.Status(ctx)
		return status, storeError(err)
	}
	change := func(ctx context.Context, _ string, r api.ChangeStore) (api.Store, error) {
		if err := s.Resize(ctx, j, r); err != nil {
			return api.Store{}, storeError(err)
		}
		return status(ctx, "", struct{}{})
	}
	return map[string]core.Handler{api.StoreStatus: core.Handle(status), api.StoreChange: core.Handle(change)}
}

func storeError(err error) error {
	if r, refused := errors.AsType[store.Refusal](err); refused && r.Code == protocol.Full {
		return api.Fullf(protocol.LimitStore, "%s", r.Reason)
	} else if refused {
		return api.Errorf(r.Code, "%s", r.Reason)
	} else if err != nil {
		return api.Errorf(protocol.Unavailable, "%v", err)
	}
	return nil
}
