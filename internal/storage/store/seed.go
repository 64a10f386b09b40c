package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/tickmesh/tickmesh/internal/storage/store/disk"
)

// ErrNotEmpty is Seed's refusal of a folder.
var ErrNotEmpty = errors.New("it is not empty, and a restore overwrites nothing")

// Seed makes a single node's data folder, in one that is empty or missing. A function writes the streams, with a NATS
// server that has this folder and account. After a failure the folder is as it was. After a crash it has no manifest, so
// no node starts on it.
func Seed(dir string, fill func(dir, account string) error) error {
	if err := seed(dir, fill); err != nil {
		return fmt.Errorf("data folder %s: %w", dir, err)
	}
	return nil
}

func seed(dir string, fill func(dir, account string) error) (err error) {
	if err := checkEmpty(dir); err != nil {
		return err
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile)), manifest: manifest{Expect: 1}}
	hadDir, hadLock := f.has("."), f.has(lockFile)
	if err := f.open(Config{Expect: 1}); err != nil {
		return errors.Join(err, f.lock.Close())
	}
	defer func() {
		_ = f.lock.Close()
		if err != nil && !hadLock {
			_ = os.Remove(f.lock.Path())
		}
		if err != nil && !hadDir {
			_ = os.Remove(dir)
		}
	}()
	if err := checkEmpty(dir); err != nil { // a node may have come and gone before the lock was taken
		return err
	}
	if err = fill(dir, account); err == nil {
		err = syncTree(filepath.Join(dir, jetStreamDir))
	}
	if err == nil {
		err = f.save()
	}
	if err != nil {
		return errors.Join(err, disk.Remove(filepath.Join(dir, manifestFile)), disk.Remove(filepath.Join(dir, manifestFile+".new")),
			os.RemoveAll(filepath.Join(dir, jetStreamDir)))
	}
	return nil
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != lockFile && name != "lost+found" { // which a new volume has
			return fmt.Errorf("%w; it holds %s", ErrNotEmpty, name)
		}
	}
	return nil
}

func syncTree(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && runtime.GOOS == "windows" { // which cannot sync a folder
			return err
		}
		mode := os.O_RDWR
		if entry.IsDir() {
			mode = os.O_RDONLY
		}
		f, err := os.OpenFile(path, mode, 0)
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), f.Close())
	})
}
