package store

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
)

// serverLog passes the server's log to slog, and keeps what would have ended a server of its own.
type serverLog struct {
	log     *slog.Logger
	fatal   atomic.Pointer[error]
	closing atomic.Bool
}

// routine is what the server complains of whenever a node is away, which the cluster reports itself.
var routine = []string{"trying to connect to route", "Error flushing", "handshake error: EOF", "handshake error: read", "handshake error: write",
	"our server was removed from the cluster"}

func (l *serverLog) write(level slog.Level, format string, args []any) {
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	line := fmt.Sprintf(format, args...)
	if l.closing.Load() || slices.ContainsFunc(routine, func(s string) bool { return strings.Contains(line, s) }) {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, "embedded NATS", "line", line)
}

func (l *serverLog) Tracef(string, ...any) {}

func (l *serverLog) Debugf(string, ...any) {}

func (l *serverLog) Noticef(format string, args ...any) { l.write(slog.LevelDebug, format, args) }

// Errorf is the only sign that a stream, a consumer or a Raft group has failed a write, after which it takes no other.
func (l *serverLog) Errorf(format string, args ...any) {
	if strings.Contains(strings.ToLower(format), "critical write error") {
		l.Fatalf("the store takes no more writes until this node is restarted: "+format, args...)
	}
	l.write(slog.LevelWarn, format, args)
}

// Warnf is mostly elections, and advice that does not apply.
func (l *serverLog) Warnf(format string, args ...any) { l.write(slog.LevelDebug, format, args) }

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.CompareAndSwap(nil, new(fmt.Errorf(format, args...)))
}

func (l *serverLog) failure() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}
