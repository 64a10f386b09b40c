package backup

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickmesh/tickmesh/internal/runtime/retry"
	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/journal/schema"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

const (
	stagingAccount = "STAGING"
	chunkSize      = 128 << 10
	// markKey in a stream's metadata says which restore has made it.
	markKey = "tickmesh.restore"
	// settleWithin is how long NATS may take to open a stream that it has received, and again to replicate it.
	settleWithin = 10 * time.Minute
)

// ToNATS restores a backup to an outside NATS that has none of tickmesh's streams. It needs room for them in the
// temporary folder. If it fails, it deletes the streams that it has made.
func ToNATS(ctx context.Context, in io.Reader, nc *nats.Conn, progress Progress) (*Summary, error) {
	r, err := open(in)
	if err != nil {
		return nil, err
	}
	if err := checkVacant(ctx, nc); err != nil {
		return nil, err
	}
	u := uploader{nc: nc, mark: rand.Text()}
	asking, cancel := context.WithTimeout(ctx, electionWithin)
	defer cancel()
	if u.replicas, err = store.OutsideReplicas(asking, nc); err != nil {
		return nil, err
	}
	if u.dir, err = os.MkdirTemp("", "tickmesh-restore-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(u.dir)
	summary, err := stage(ctx, r, u.dir, stagingAccount, progress)
	if err != nil {
		return nil, fmt.Errorf("unpacking in %s: %w", u.dir, err)
	}
	if err := u.run(ctx, r.Manifest); err != nil {
		return nil, errors.Join(err, u.undo(context.WithoutCancel(ctx)))
	}
	return summary, nil
}

func checkVacant(ctx context.Context, nc *nats.Conn) error {
	// A backend may list the streams, but not ask about this one.
	if err := patiently(ctx, nc, "STREAM.INFO."+schema.StreamName(0), nil, nil); err != nil && journal.Code(err) != jetstream.JSErrCodeStreamNotFound {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	names, err := journal.AllStreams(asking, nc)
	if err != nil {
		return err
	}
	// The inspector's history is no part of a backup, and does no harm.
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "TICKMESH_HISTORY" }); len(names) > 0 {
		return fmt.Errorf("this NATS has the streams %.200s, and a restore overwrites nothing; use an account in which no node has started, "+
			"or --data for the embedded store", strings.Join(names, ", "))
	}
	return nil
}

type uploader struct {
	nc       *nats.Conn
	dir      string
	replicas int
	mark     string
	begun    []string
}

// run sends the first journal stream first, with settings that every node refuses. Putting those right commits the restore.
func (u *uploader) run(ctx context.Context, m *Manifest) error {
	i := slices.IndexFunc(m.Streams, func(s *Stream) bool { return s.Config.Name == schema.StreamName(0) })
	first := m.Streams[i]
	for _, s := range slices.Concat(m.Streams[i:], m.Streams[:i]) {
		s.Config.Replicas, s.Config.Metadata[markKey] = u.replicas, u.mark
		config, consumers := s.Config, 0
		if s == first {
			config = journal.Unfinished(config)
		} else if config.Name == schema.EventStream {
			consumers = len(m.Consumers)
		}
		u.begun = append(u.begun, config.Name)
		err := u.send(ctx, config)
		if err == nil {
			err = retry.Policy{Every: 50 * time.Millisecond, For: settleWithin}.Do(ctx, func() error { return u.replicated(ctx, s, m.Consumers[:consumers]) })
		}
		if err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	return patiently(ctx, u.nc, "STREAM.UPDATE."+first.Config.Name, first.Config, nil)
}

// send uses the snapshot format that every supported NATS reads: an archive of the stream's folder.
func (u *uploader) send(ctx context.Context, config jetstream.StreamConfig) error {
	var account jetstream.AccountInfo
	if err := patiently(ctx, u.nc, "INFO", nil, &account); err != nil {
		return err
	}
	limits := account.Limits
	if tier, ok := account.Tiers[fmt.Sprint("R", u.replicas)]; ok {
		limits = tier.Limits
	}
	if limits.MaxConsumers > 0 && config.MaxConsumers > limits.MaxConsumers {
		config.MaxConsumers = -1 // the account's lower limit then applies
	}
	var accepted struct {
		Subject string `json:"deliver_subject"`
	}
	if err := call(ctx, u.nc, "STREAM.RESTORE."+config.Name, map[string]any{"config": config, "state": struct{}{}}, &accepted); err != nil {
		return err
	}
	to := chunkWriter{ctx, u.nc, accepted.Subject}
	chunks := bufio.NewWriterSize(to, chunkSize)
	packed := s2.NewWriter(chunks, s2.WriterConcurrency(1))
	files := tar.NewWriter(packed)
	if err := addFiles(files, os.DirFS(filepath.Join(u.dir, "jetstream", stagingAccount, "streams", config.Name))); err != nil {
		return err
	}
	for _, finish := range []func() error{files.Close, packed.Close, chunks.Flush} {
		if err := finish(); err != nil {
			return err
		}
	}
	return to.request(nil, settleWithin)
}

// addFiles leaves out the index, whose format depends on NATS's version, and which it makes again.
func addFiles(to *tar.Writer, dir fs.FS) error {
	return fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "index.db" {
			return err
		}
		data, err := fs.ReadFile(dir, name) // a block has 8 MiB, or one message
		if err == nil {
			err = to.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data))})
		}
		if err == nil {
			_, err = to.Write(data)
		}
		return err
	})
}

// untilRouted repeats what nobody has received. In a cluster, the answer that names the subject for a stream's chunks can
// overtake the subscription to it. NATS gives the first chunk 5 s.
var untilRouted = retry.Policy{Every: 20 * time.Millisecond, For: 5 * time.Second, If: func(err error) bool { return errors.Is(err, nats.ErrNoResponders) }}

type chunkWriter struct {
	ctx     context.Context
	nc      *nats.Conn
	subject string
}

func (w chunkWriter) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, max(min(chunkSize, int(w.nc.MaxPayload())), 1)) {
		if err := w.request(chunk, requestTimeout); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (w chunkWriter) request(chunk []byte, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.ctx, timeout)
	defer cancel()
	var reply *nats.Msg
	err := untilRouted.Do(ctx, func() (err error) {
		reply, err = w.nc.RequestWithContext(ctx, w.subject, chunk)
		return err
	})
	if err != nil || len(reply.Data) == 0 {
		return err
	}
	var answer struct{ Error *jetstream.APIError }
	if json.Unmarshal(reply.Data, &answer) != nil {
		return fmt.Errorf("NATS says %.200q", reply.Data)
	} else if answer.Error != nil {
		return answer.Error
	}
	return nil
}

func (u *uploader) replicated(ctx context.Context, s *Stream, consumers []journal.Position) error {
	var info jetstream.StreamInfo
	if err := call(ctx, u.nc, "STREAM.INFO."+s.Config.Name, nil, &info); err != nil {
		return err
	} else if info.State.LastSeq != s.LastSeq || !u.current(info.Cluster) {
		return fmt.Errorf("its replicas have not reached message %d", s.LastSeq)
	}
	for _, c := range consumers {
		var info jetstream.ConsumerInfo
		err := call(ctx, u.nc, "CONSUMER.INFO."+s.Config.Name+"."+c.Config.Name, nil, &info)
		if c.Config.Durable == "" || journal.Code(err) == jetstream.JSErrCodeConsumerNotFound && c.Config.InactiveThreshold > 0 {
			continue // it has one replica, or may have expired
		} else if err != nil {
			return fmt.Errorf("consumer %s: %w", c.Config.Name, err)
		} else if !u.current(info.Cluster) {
			return fmt.Errorf("the replicas of the consumer %s have not caught up", c.Config.Name)
		}
	}
	return nil
}

func (u *uploader) current(c *jetstream.ClusterInfo) bool {
	return u.replicas == 1 || c != nil && c.Leader != "" && len(c.Replicas) == u.replicas-1 &&
		!slices.ContainsFunc(c.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })
}

// undo deletes only streams that carry this restore's mark, and last the one that keeps nodes from starting.
func (u *uploader) undo(ctx context.Context) error {
	for _, name := range slices.Backward(u.begun) {
		var info jetstream.StreamInfo
		err := patiently(ctx, u.nc, "STREAM.INFO."+name, nil, &info)
		if err == nil && info.Config.Metadata[markKey] == u.mark {
			err = patiently(ctx, u.nc, "STREAM.DELETE."+name, nil, nil)
		}
		if err != nil && journal.Code(err) != jetstream.JSErrCodeStreamNotFound {
			return fmt.Errorf("delete the TICKMESH streams before you restore again, since %s could not be: %w", name, err)
		}
	}
	return nil
}
