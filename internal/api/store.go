package api

import (
	"context"

	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

// The operator's requests about the store.
const (
	StoreStatus = "tickmesh.admin.store.status"
	StoreChange = "tickmesh.admin.store.change"
)

type (
	// ChangeStore is the request of store.change.
	ChangeStore = layout.Change
	// Store is the reply to store.status and store.change.
	Store = layout.Status
	// StoreStream is one of its streams.
	StoreStream = layout.StreamStatus
)

// Store calls store.status.
func (c Client) Store(ctx context.Context) (Store, error) {
	return call[Store](ctx, c, StoreStatus, struct{}{})
}

// ChangeStore calls store.change.
func (c Client) ChangeStore(ctx context.Context, r ChangeStore) (Store, error) {
	return call[Store](ctx, c, StoreChange, r)
}
