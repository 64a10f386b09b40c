package disk

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/nats-io/nats-server/v2/server"
)

// WriteFile replaces a file whole or not at all, and returns once that would survive a power cut.
func WriteFile(path string, data []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return Rename(f.Name(), path)
}

// Rename is os.Rename, and returns once that would survive a power cut.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil || runtime.GOOS == "windows" { // which cannot sync a folder
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Remove removes a file that need not exist.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Repair copies a stream's damaged file to another path, and then takes the bad bytes out of the stream. Damaged
// settings are removed whole: NATS keeps the records when the stream is made again.
func (f File) Repair(copyTo string) error {
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return err
	}
	if err := WriteFile(copyTo, data); err != nil {
		return err
	}
	if f.Gaps == nil {
		return os.Remove(f.Path)
	}
	// The index counts the records that go. Without it NATS reads the blocks again.
	if err := Remove(filepath.Join(filepath.Dir(f.Path), "index.db")); err != nil {
		return err
	}
	return WriteFile(f.Path, without(data, f.Gaps))
}

func without(block []byte, gaps []Gap) (kept []byte) {
	from := 0
	for _, gap := range gaps {
		kept, from = append(kept, block[from:gap.From]...), gap.To
	}
	return append(kept, block[from:]...)
}

// Reconfigure changes the streams' settings that a log holds, where change reports a change.
func (l *Log) Reconfigure(change func(*server.StreamConfig) bool) error {
	if l.raft {
		if l.Name != metaGroup {
			return nil
		}
		return l.reassign(change)
	}
	data, err := os.ReadFile(l.settingsFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var settings server.FileStreamInfo
	if err := json.Unmarshal(data, &settings); err != nil || !change(&settings.StreamConfig) {
		return err
	}
	if data, err = json.Marshal(settings); err != nil {
		return err
	}
	if err := WriteFile(l.settingsFile(), data); err != nil {
		return err
	}
	return WriteFile(l.sumFile(), l.sumOf(data))
}
