package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/tickmesh/tickmesh/internal/storage/journal"
	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
	"github.com/tickmesh/tickmesh/internal/storage/store/layout"
)

const (
	// folderFormat is that of a folder with a StoreID. Without one it has layoutFormat if it has a Layout or is Growing, and
	// otherwise keeps format 1, which 0.1.0 reads.
	folderFormat = 3
	layoutFormat = 2
	manifestFile = "tickmesh.json"
	lockFile     = "tickmesh.lock"
	jetStreamDir = "jetstream" // NATS's own
)

// manifest says what a data folder holds.
type manifest struct {
	Format int      `json:"format"`
	Name   string   `json:"name"`
	Expect int      `json:"expect"`
	Stores []string `json:"stores,omitempty"` // that founded the store
	// StoreID is made when a cluster's store is founded. A store that an older version founded never gets one.
	StoreID string `json:"store_id,omitempty"`
	// Empty is set on a founder from a start without a replica until it has caught up.
	Empty bool `json:"empty,omitempty"`
	// Layout is set once the store's nodes have changed.
	Layout *layout.Layout `json:"layout,omitempty"`
	// Growing is the single node whose streams the store has yet to take in.
	Growing string `json:"growing,omitempty"`
	// MaxBytes is the highest limit ever set, which streams may still have reserved.
	MaxBytes int64 `json:"max_bytes"`
	// Lost is what has been taken out of damaged files, until its matches have been dealt with.
	Lost []journal.Loss `json:"lost,omitempty"`
}

type folder struct {
	manifest
	dir  string
	lock *flock.Flock
	mu   sync.Mutex // for changes once the server runs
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
	f.Name, f.Expect, f.MaxBytes = cfg.Name, cfg.Expect, max(f.MaxBytes, cfg.MaxBytes)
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
	case err != nil || f.Format < 1 || !validID.MatchString(f.StoreID) || f.Layout != nil && !f.Layout.Valid():
		return fmt.Errorf("%s is damaged; restore it, or use an empty folder", manifestFile)
	case f.Expect == 1 && cfg.Expect > 1:
		f.Growing, f.Stores = cfg.Name, nil
	case f.carries() && cfg.Expect == 1:
		return f.takeBack()
	case f.Expect != cfg.Expect:
		return fmt.Errorf("it was made with --expect %d, and --expect %d would destroy its journals; "+
			"start with --expect %[1]d, or use an empty folder (see docs/concepts/storage.md)", f.Expect, cfg.Expect)
	case f.Name != cfg.Name && f.Expect > 1:
		return fmt.Errorf("it belongs to the node %s, and the store knows its members by name; start with --name %[1]s", f.Name)
	}
	return nil
}

// layout returns the one that the manifest has. It is for a start.
func (f *folder) layout() *layout.Layout { return cmp.Or(f.Layout, layout.Founded(f.Stores)) }

// update changes the manifest, unless the change cannot be saved.
func (f *folder) update(change func(*manifest)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := &folder{manifest: f.manifest, dir: f.dir}
	change(&next.manifest)
	if err := next.save(); err != nil {
		return err
	}
	change(&f.manifest)
	return nil
}

func (f *folder) save() error {
	if f.Format = 1; f.StoreID != "" {
		f.Format = folderFormat
	} else if f.Layout != nil || f.Growing != "" {
		f.Format = layoutFormat
	}
	data, err := json.MarshalIndent(f.manifest, "", "  ")
	if err != nil {
		return err
	}
	if err := disk.WriteFile(filepath.Join(f.dir, manifestFile), append(data, '\n')); err != nil {
		return fmt.Errorf("data folder %s: %w", f.dir, err)
	}
	return nil
}
