// Package link simulates a player's network link, from a model or a recording.
//
// A [Path] says what becomes of each packet, and reads no clock, so it serves a
// simulation as it is. [Wrap] applies its answers to a real socket.
package link

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// maxDelay is the longest delay in a spec or a file.
const maxDelay = 10 * time.Minute

// Direction is the way that a packet goes.
type Direction uint8

// The directions.
const (
	Up   Direction = iota // from the player
	Down                  // to the player
)

// Link is a model or a recording. It never changes, so players may share it.
type Link struct {
	name   string
	model  model
	traces [2]trace
	length time.Duration
}

// Parse takes a spec such as "rtt=60ms,jitter=5ms,loss=1%,dup=1%", or the path
// of a file with the columns t_ms, up_ms and down_ms. Text with an equals sign
// is a spec, unless it has a path separator or ends in ".csv".
func Parse(specOrFile string) (*Link, error) {
	isPath := strings.ContainsAny(specOrFile, `/\`) || strings.EqualFold(filepath.Ext(specOrFile), ".csv")
	if !isPath && strings.Contains(specOrFile, "=") {
		m, err := parseModel(specOrFile)
		if err != nil {
			return nil, fmt.Errorf("link %q: %w", specOrFile, err)
		}
		return &Link{name: specOrFile, model: m}, nil
	}
	f, err := os.Open(specOrFile)
	if !isPath && errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("link %q is neither a file nor a spec such as rtt=60ms,jitter=5ms,loss=1%%", specOrFile)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return readTrace(specOrFile, f)
}

// ParseAll is Parse for each of several.
func ParseAll(specsOrFiles []string) (all []*Link, err error) {
	all = make([]*Link, len(specsOrFiles))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = Parse(specsOrFiles[i])
	}
	return all, err
}

// String returns what Parse was given.
func (l *Link) String() string { return l.name }

// Length returns the time of one loop of a recording, and zero for a model.
func (l *Link) Length() time.Duration { return l.length }

// Path returns one player's use of the link. The seed drives a model, and the
// offset says where in a recording to start.
func (l *Link) Path(seed uint64, offset time.Duration) *Path {
	p := &Path{link: l, offset: offset}
	for dir := range p.random {
		p.random[dir] = rand.New(rand.NewPCG(seed, uint64(dir)))
	}
	return p
}

// Path is one player's link. The same seed and calls give the same delays. The
// directions share no state, so each may have a goroutine of its own.
type Path struct {
	link   *Link
	offset time.Duration
	random [2]*rand.Rand
}

// Delays appends to dst the delay of each copy that arrives of a packet sent at
// a time: none if it is lost, and two if it is duplicated.
func (p *Path) Delays(dir Direction, at time.Duration, dst []time.Duration) []time.Duration {
	length := p.link.length
	if length == 0 {
		return p.link.model.delays(p.random[dir], dst)
	}
	return p.link.traces[dir].delays((at%length+p.offset%length+2*length)%length, dst)
}
