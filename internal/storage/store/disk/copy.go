package disk

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// Config returns a stream's settings, which have no Name if they are missing.
func (l *Log) Config() server.StreamConfig { return l.settings.StreamConfig }

// Consumers returns the settings of a stream's consumers. It passes over one whose creation was never finished.
func (l *Log) Consumers() (all []server.ConsumerConfig, err error) {
	names, err := list(filepath.Join(l.Dir, "obs"))
	for _, name := range names {
		path := filepath.Join(l.Dir, "obs", name, server.JetStreamMetaFile)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var info server.FileConsumerInfo
		if err := json.Unmarshal(data, &info); err != nil {
			return nil, &os.PathError{Op: "decode", Path: path, Err: err}
		}
		info.ConsumerConfig.Name = name
		all = append(all, info.ConsumerConfig)
	}
	return all, err
}

// CopyTo copies a stream's folder to a path that does not exist, whole or not at all. Where it can, it links the full
// blocks instead, which NATS replaces and never changes.
func (l *Log) CopyTo(path string) error {
	partial := filepath.Join(filepath.Dir(filepath.Dir(path)), "partial-"+l.Name)
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	err := fs.WalkDir(os.DirFS(l.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		from, to := filepath.Join(l.Dir, name), filepath.Join(partial, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(to, 0o700)
		case strings.HasSuffix(name, ".blk") && len(l.blocks) > 0 && from != l.blockFile(l.blocks[len(l.blocks)-1]) && os.Link(from, to) == nil:
			return nil
		}
		data, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		return WriteFile(to, data)
	})
	if err != nil {
		return err
	}
	return Rename(partial, path)
}
