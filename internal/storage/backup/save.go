package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/registry"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
	"github.com/tickmesh/tickmesh/internal/storage/streams"
)

const (
	// maxCopies is how often a backup begins, if messages are deleted under it.
	maxCopies      = 4
	requestTimeout = 10 * time.Second
	// electionWithin is how long JetStream may fail to answer.
	electionWithin = 20 * time.Second
)

// ErrExists refuses to replace a file.
var ErrExists = errors.New("it exists, and a backup replaces no file")

// Progress is told of each message, with what has been copied of its stream.
type Progress func(StreamSummary)

// Save writes a backup to a new file that only its owner can read. The file appears whole or not at all.
func Save(ctx context.Context, nc *nats.Conn, path string, progress Progress) (*Summary, error) {
	if err := absent(path); err != nil {
		return nil, err
	}
	if err := findStore(ctx, nc); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return nil, fmt.Errorf("no file can be made in %s: %w", filepath.Dir(path), cmp.Or(errors.Unwrap(err), err))
	}
	defer os.Remove(f.Name())
	defer f.Close()
	summary, err := copyWhole(ctx, nc, f, progress)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(f.Sync(), f.Close(), absent(path)); err != nil {
		return nil, err
	}
	return summary, disk.Rename(f.Name(), path)
}

func absent(path string) error {
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s: %w", path, ErrExists)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func call(ctx context.Context, nc *nats.Conn, name string, request, response any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return journal.CallJetStream(ctx, nc, name, request, response)
}

// patiently repeats a request that changes nothing, or nothing more the second time, through an election.
func patiently(ctx context.Context, nc *nats.Conn, name string, request, response any) error {
	passing := func(err error) bool {
		return errors.Is(err, streams.ErrTimeout) || journal.Code(err) == journal.CodeUnavailable
	}
	err := retry.Policy{Every: 250 * time.Millisecond, For: electionWithin, If: passing}.Do(ctx, func() error {
		return call(ctx, nc, name, request, response)
	})
	if errors.Is(err, streams.ErrNoLeader) {
		return errors.New("JetStream does not answer: the store is down, or this user lacks a node's rights")
	}
	return err
}

func findStore(ctx context.Context, nc *nats.Conn) error {
	var info jetstream.StreamInfo
	err := patiently(ctx, nc, "STREAM.INFO."+schema.StreamName(0), nil, &info)
	if err == nil {
		err = journal.CheckFormat(info.Config)
	}
	if err != nil {
		return fmt.Errorf("the cluster's store cannot be read: stream %s: %w", schema.StreamName(0), err)
	}
	return nil
}

func copyWhole(ctx context.Context, nc *nats.Conn, f *os.File, progress Progress) (*Summary, error) {
	copier := journal.Reader(nc).Copier(registry.Stream)
	defer copier.Close()
	for attempt := 1; ; attempt++ {
		summary, err := copyCut(ctx, copier, f, progress)
		if !errors.Is(err, journal.ErrDeleted) {
			return summary, err
		} else if attempt == maxCopies {
			return nil, fmt.Errorf("%w; that has happened %d times, so the store is short of room (raise --max-store with `retention`), or has nodes of version 0.1.0", err, attempt)
		}
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return nil, err
		} else if err := f.Truncate(0); err != nil {
			return nil, err
		}
		if !retry.Sleep(ctx, time.Duration(attempt)*time.Second/2) { // for a round of deletions to finish
			return nil, ctx.Err()
		}
	}
}

func copyCut(ctx context.Context, copier *journal.Copier, out io.Writer, progress Progress) (*Summary, error) {
	cut, err := copier.Cut(ctx)
	if err != nil {
		return nil, err
	}
	manifest := &Manifest{Taken: cut.At.UTC(), Consumers: cut.Consumers}
	for _, info := range cut.Streams {
		manifest.Streams = append(manifest.Streams, &Stream{info.Config, info.State.FirstSeq, info.State.LastSeq, info.State.LastTime, info.State.Bytes})
	}
	if err := manifest.check(); err != nil {
		return nil, fmt.Errorf("this store could not be restored: %w", errors.Unwrap(err))
	}
	w, err := newWriter(out, manifest)
	if err != nil {
		return nil, err
	}
	summary := manifest.summary()
	for i, info := range cut.Streams {
		err := copier.Read(ctx, info, func(stored streams.Message) error {
			m := message{stored.Seq, stored.Time, stored.Subject, encodeHeader(stored.Header), stored.Data}
			if !manifest.Streams[i].takes(m.subject) {
				return fmt.Errorf("message %d has the foreign subject %.100q", m.seq, m.subject)
			}
			summary.Streams[i].add(m)
			progress(summary.Streams[i])
			return w.message(m)
		})
		if err == nil {
			err = w.block(endBlock, []byte(info.Config.Name))
		}
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", info.Config.Name, err)
		}
	}
	return summary, w.out.Flush()
}

// encodeHeader leaves out NATS's own fields, which describe the read, or the condition of the append.
func encodeHeader(header map[string][]string) (b []byte) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !strings.HasPrefix(name, "Nats-") {
			for _, value := range header[name] {
				b = fmt.Appendf(b, "%s: %s\r\n", name, value)
			}
		}
	}
	if b == nil {
		return nil
	}
	return fmt.Appendf(nil, "NATS/1.0\r\n%s\r\n", b)
}
