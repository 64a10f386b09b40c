package api

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tickmesh/tickmesh/internal/protocol"
	pb "github.com/tickmesh/tickmesh/proto/tickmesh/v1"
)

const maxLabels = 16

// Labels are a backend's own strings on a match or a ticket, by name.
type Labels map[string]string

// Check returns an Error if the labels break a limit.
func (l Labels) Check() error {
	if err := l.check(); err != nil {
		return Errorf(protocol.Invalid, "%v", err)
	}
	return nil
}

func (l Labels) check() error {
	if len(l) > maxLabels {
		return fmt.Errorf("labels: %d, and the limit is %d", len(l), maxLabels)
	}
	for _, label := range l.Sorted() {
		if !protocol.ValidID(label.Name) {
			return fmt.Errorf("labels: the name %.80q is not %s", label.Name, protocol.IDRule)
		}
		if len(label.Value) > protocol.MaxName {
			return fmt.Errorf("labels: %s has %d bytes, and the limit is %d", label.Name, len(label.Value), protocol.MaxName)
		}
	}
	return nil
}

// Sorted returns the labels in order of name.
func (l Labels) Sorted() (all []*pb.Label) {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		all = append(all, &pb.Label{Name: name, Value: l[name]})
	}
	return all
}

func labelsOf(all []*pb.Label) Labels {
	if len(all) == 0 {
		return nil
	}
	l := Labels{}
	for _, label := range all {
		l[label.Name] = label.Value
	}
	return l
}
