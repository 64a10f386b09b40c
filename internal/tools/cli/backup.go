package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tickmesh/tickmesh/internal/storage/backup"
	"github.com/tickmesh/tickmesh/internal/storage/store"
)

type backupCmd struct {
	File string `arg:"" help:"The file to make. It must not exist."`
	clusterFlags
	jsonFlag
}

func (*backupCmd) Help() string {
	return `The file has the journals, key events, consumers' positions, tickets and modules as they were at one instant. Matches go on meanwhile. It needs a node's rights. The file is not encrypted, and holds all that games hide.

Examples:

  tickmesh backup monday.backup
  tickmesh backup monday.backup --server tls://10.0.0.1:4222 --secret-file cluster.secret`
}

func (c *backupCmd) Run(ctx context.Context, e *env) error {
	if c.File == "" || c.File == "-" {
		return usage(errors.New("name a file: a backup may have to begin again, so it cannot go to standard output"))
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	summary, err := backup.Save(ctx, client.Conn, c.File, streamProgress(e))
	if errors.Is(err, backup.ErrExists) {
		return usage(err)
	} else if err != nil {
		return err
	}
	return e.result(c.jsonFlag, summary, func(p *page) { printBackup(p, "Saved", c.File, summary) })
}

type restoreCmd struct {
	File  string `arg:"" help:"A file that the command backup has made."`
	Data  string `placeholder:"DIR" xor:"target" help:"The data folder to make, for a node with the embedded store. It must be empty or missing."`
	Check bool   `xor:"target" help:"Only verify the file, and say what it holds."`
	clusterFlags
	jsonFlag
}

func (*restoreCmd) Help() string {
	return `Give --data for the embedded store, or --server for an outside NATS in which no node has started. Nothing is ever overwritten. Stop the old cluster first: matches go on from the instant of the backup, so results that were decided after it are decided again, and may differ.

Examples:

  tickmesh restore monday.backup --check
  tickmesh restore monday.backup --data /var/lib/tickmesh
  tickmesh restore monday.backup --server tls://nats.example.com:4222 --nats-creds node.creds`
}

func (c *restoreCmd) Run(ctx context.Context, e *env) error {
	inherited := c.Server == os.Getenv("TICKMESH_SERVER") || c.Server == os.Getenv("TICKMESH_NATS_URL")
	if c.Data == "" && c.Server == "" && !c.Check || c.Data != "" && c.Server != "" && !inherited {
		return usage(errors.New("give one of --data DIR for the embedded store, --server URL for an outside NATS, and --check"))
	}
	f, err := os.Open(c.File)
	if err != nil {
		return usage(err)
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return usage(fmt.Errorf("%s is a folder, and a backup is a file", c.File))
	}
	summary, err := c.restore(ctx, e, f)
	if bad, ok := errors.AsType[backup.FileError](err); ok {
		return usage(fmt.Errorf("%s: %w; nothing has changed", c.File, bad))
	} else if errors.Is(err, store.ErrNotEmpty) {
		return usage(err)
	} else if err != nil {
		return err
	}
	return e.result(c.jsonFlag, summary, func(p *page) {
		if c.Check {
			printBackup(p, "Verified", c.File, summary)
			return
		}
		printBackup(p, "Restored", c.File, summary)
		p.row("Results that were decided after that are lost. Running matches decide them again, and may decide otherwise.")
		p.row("Matches that ended over " + summary.Retention + " ago are deleted at the first start, unless that has a higher --retention.")
		if c.Data != "" {
			p.row("Start a node with --data " + c.Data + ". For a cluster, give it --expect 3 and two nodes with empty folders.")
		}
	})
}

func (c *restoreCmd) restore(ctx context.Context, e *env, f *os.File) (*backup.Summary, error) {
	if c.Check {
		return backup.Check(ctx, f)
	} else if c.Data != "" {
		return backup.ToFolder(ctx, f, c.Data, streamProgress(e))
	}
	client, err := c.connect(ctx, e)
	if err != nil {
		return nil, err
	}
	defer client.Conn.Close()
	return backup.ToNATS(ctx, f, client.Conn, streamProgress(e))
}

func streamProgress(e *env) backup.Progress {
	var shown time.Time
	return func(s backup.StreamSummary) {
		if time.Since(shown) > 100*time.Millisecond {
			shown = time.Now()
			e.progress("%s: %d messages, %s", s.Name, s.Messages, inBytes(s.Bytes))
		}
	}
}

func printBackup(p *page, verb, file string, s *backup.Summary) {
	p.row(fmt.Sprintf("%s %s, which has the store as of %s.", verb, file, s.Taken.Format(time.RFC3339)))
	p.row("STREAM", "MESSAGES", "SIZE")
	for _, stream := range s.Streams {
		p.row(stream.Name, stream.Messages, inBytes(stream.Bytes))
	}
	if len(s.Consumers) > 0 {
		p.row("Consumers: " + strings.Join(s.Consumers, ", ") + ".")
	}
}
