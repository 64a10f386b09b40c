package master

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// find returns the first message that matches, or nil.
func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

func cloneAll[S ~[]M, M proto.Message](all S) (clones S) {
	for _, m := range all {
		clones = append(clones, proto.CloneOf(m))
	}
	return clones
}
