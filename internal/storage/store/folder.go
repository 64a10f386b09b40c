package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

const (
	folderFormat = 1
	manifestFile = "tickmesh.json"
	lockFile     = "tickmesh.lock"
	jetStreamDir = "jetstream" // NATS's own
)

// manifest says what a data folder holds.
type manifest struct {
	Format int      `json:"format"`
	Name   string   `json:"name"`
	Expect int      `json:"expect"`
	Stores []string `json:"stores,omitempty"`
	// MaxBytes is the highest limit ever set, which streams may still have reserved.
	MaxBytes int64 `json:"max_bytes"`
	// Lost is what has been taken out of damaged files, until its matches have been dealt with.
	Lost []journal.Loss `json:"lost,omitempty"`
}

type folder struct {
	manifest
	dir  string
	lock *flock.Flock
}

// openFolder locks a data folder, and refuses a start that would harm what is in it. It writes no manifest.
func openFolder(cfg Config) (*folder, error) {
	if cfg.Dir == "" {
		return nil, errors.New("the embedded NATS needs a data folder")
	}
	f := &folder{dir: cfg.Dir, lock: flock.New(filepath.Join(cfg.Dir, lockFile))}
	if err := f.open(cfg); err != nil {
		_ = f.lock.Close()
		return nil, fmt.Errorf("data folder %s: %w", cfg.Dir, err)
	}
	f.Format, f.Name, f.Expect, f.MaxBytes = folderFormat, cfg.Name, cfg.Expect, max(f.MaxBytes, cfg.MaxBytes)
	return f, nil
}

func (f *folder) open(cfg Config) error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return errors.New("in use by another node; stop that one, or give this one its own --data")
	}
	data, err := os.ReadFile(filepath.Join(f.dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(f.dir, jetStreamDir)); err == nil {
			return fmt.Errorf("it holds JetStream data but no %s; restore that file, or use an empty folder", manifestFile)
		}
		return nil
	}
	if err != nil {
		return err
	}
	// A newer format may have changed the other fields, so its number is looked at before the error.
	switch err := json.Unmarshal(data, &f.manifest); {
	case f.Format > folderFormat:
		return fmt.Errorf("it has format %d and this tickmesh reads up to %d; upgrade, or use an empty folder", f.Format, folderFormat)
	case err != nil || f.Format < 1:
		return fmt.Errorf("%s is damaged; restore it, or use an empty folder", manifestFile)
	case f.Expect != cfg.Expect:
		return fmt.Errorf("it was made with --expect %d, and --expect %d would destroy its journals; "+
			"start with --expect %[1]d, or use an empty folder (see docs/concepts/storage.md)", f.Expect, cfg.Expect)
	case f.Name != cfg.Name && f.Expect > 1:
		return fmt.Errorf("it belongs to the node %s, and the store knows its members by name; start with --name %[1]s", f.Name)
	}
	return nil
}

func (f *folder) save() error {
	data, err := json.MarshalIndent(f.manifest, "", "  ")
	if err != nil {
		return err
	}
	if err := disk.WriteFile(filepath.Join(f.dir, manifestFile), append(data, '\n')); err != nil {
		return fmt.Errorf("data folder %s: %w", f.dir, err)
	}
	return nil
}
