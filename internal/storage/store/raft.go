package store

import (
	"errors"
	"maps"
	"reflect"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

// nats-server exports its Raft groups' interface, but no way to get hold of one, and no option that shortens
// an election. This file alone reaches past its API. It reads two fields of this node's own server and changes
// no variable of the package, so any other NATS server in the program is left as it is.

// raftGroups returns a function that lists a server's Raft groups by name: those of the metadata, of each
// stream and of each consumer. It fails if this version of nats-server keeps them in another way.
func raftGroups(s *server.Server) (func() map[string]server.RaftNode, error) {
	lock, groups := field[sync.RWMutex](s, "rnMu"), field[map[string]server.RaftNode](s, "raftNodes")
	if lock == nil || groups == nil {
		return nil, errors.New("nats-server " + server.VERSION + " is not laid out as this version of tickmesh expects")
	}
	return func() map[string]server.RaftNode {
		lock.RLock()
		defer lock.RUnlock()
		return maps.Clone(*groups)
	}, nil
}

// field returns a field of the struct that p points to, or nil unless it has one of that name and type.
func field[T any](p any, name string) *T {
	f := reflect.ValueOf(p).Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(f.Addr().UnsafePointer())
}
