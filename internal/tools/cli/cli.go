// Package cli is the command line of tickmesh, and of any program that calls tickmesh.Main.
//
// A command is a struct of flags with a method Run, which may ask for a context.Context, which
// Ctrl-C and SIGTERM cancel, and for the *env.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/tickmesh/tickmesh/game"
	"github.com/tickmesh/tickmesh/internal/protocol"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2 // a wrong flag, setting or input file
	exitUnsound     = 3 // the command ran, and found a broken guarantee
	exitNotHeld     = 4 // the cluster did not hold the bots' load
	exitInterrupted = 130
)

type commands struct {
	Demo      demoCmd      `cmd:"" help:"Run three nodes and bots on loopback, with no set-up, and report."`
	New       newCmd       `cmd:"" help:"Make a game's project, with rules, a page and a backend."`
	Dev       devCmd       `cmd:"" help:"Run a project, and reload its rules when they change."`
	Serve     serveCmd     `cmd:"" help:"Run a node."`
	Bots      botsCmd      `cmd:"" help:"Play with real clients over real sockets, and report."`
	Lab       labCmd       `cmd:"" help:"Compare the schemes on a simulated clock and network."`
	Status    statusCmd    `cmd:"" help:"List a cluster's nodes and matches."`
	Watch     watchCmd     `cmd:"" help:"Print a match's frames and key events, as JSON lines."`
	Drain     drainCmd     `cmd:"" help:"Move a node's matches and players away, and wait until it has gone."`
	Rebalance rebalanceCmd `cmd:"" help:"Move running matches until the nodes' loads are even."`
	Store     storeCmd     `cmd:"" help:"Show where the store's streams are, add streams, or change the nodes that hold them."`
	Retention retentionCmd `cmd:"" help:"Show the store's limits, or change them after saying what that deletes."`
	Backup    backupCmd    `cmd:"" help:"Save all that a running cluster has stored in one file."`
	Restore   restoreCmd   `cmd:"" help:"Fill an empty data folder, or an outside NATS, from a backup."`
	Replay    replayCmd    `cmd:"" help:"Execute a match's journal again, and verify its hashes."`
	Game      gameCmd      `cmd:"" help:"Work with games whose rules are WebAssembly modules."`
	Secret    secretCmd    `cmd:"" help:"Make a cluster's secret, or print the credentials that follow from one."`
	Version   versionCmd   `cmd:"" help:"Print the version, and the games in this program."`
}

// Main runs the command that args name, without the program's own name, and returns the exit code.
// The command new copies from sources, which has files of tickmesh's own tree.
func Main(args []string, games []game.Game, sources fs.FS) int {
	e := newEnv(games)
	e.sources = sources
	if len(games) == 0 {
		return e.fail(errors.New("this program has no game: pass at least one to tickmesh.Main"))
	}
	parser, err := kong.New(new(commands), kong.Name(e.program), kong.Bind(e),
		kong.Description("A cluster that keeps real-time action games in sync. To see it work: "+e.program+" demo"),
		kong.Help(e.help), kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 120}),
		mapper(parseInt), mapper(parseUint), mapper(parseDuration), mapper(parseLevel),
		serveDefaults(), kong.Vars{"game": strings.ReplaceAll(games[0].Name, "$", "$$")})
	if err != nil {
		return e.fail(err)
	}
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	} else if args[0] == "--version" {
		args = []string{"version"}
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		return e.fail(usage(fmt.Errorf("%w; see --help", err)))
	}
	if err := expandPaths(parsed); err != nil {
		return e.fail(usage(err))
	}
	signalled, stop := interruptible()
	defer stop()
	ctx, abort := context.WithCancelCause(signalled)
	defer abort(nil)
	e.abort = abort
	parsed.BindTo(ctx, (*context.Context)(nil))
	err = parsed.Run()
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
		if signalled.Err() != nil {
			err = exitError{errors.New("interrupted"), exitInterrupted}
		}
	}
	if err != nil {
		return e.fail(err)
	}
	return 0
}

// interruptible returns a context that the first signal cancels. The second ends the process.
func interruptible() (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for range signals {
			if ctx.Err() != nil {
				os.Exit(exitInterrupted)
			}
			cancel()
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

// env is what every command has besides its flags.
type env struct {
	*console
	program string
	games   protocol.Games
	sources fs.FS
	abort   func(error) // cancels the command, which then fails with this error
}

func newEnv(games []game.Game) *env {
	return &env{console: newConsole(), games: games, program: strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")}
}

// help puts the program's own name into the examples.
func (e *env) help(options kong.HelpOptions, ctx *kong.Context) error {
	if command := ctx.Selected(); command != nil {
		command.Detail = strings.ReplaceAll(command.Detail, "  tickmesh ", "  "+e.program+" ")
	}
	return kong.DefaultHelpPrinter(options, ctx)
}

func (e *env) fail(err error) int {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		e.say("%s: %s", e.program, line)
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitFailed
}

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// usage marks an error as the fault of a flag, a setting or an input file.
func usage(err error) error { return exitError{err, exitUsage} }

// unsound marks an error as a broken guarantee, such as a desync.
func unsound(err error) error { return exitError{err, exitUnsound} }

// jsonFlag is for every command that has a result.
type jsonFlag struct {
	JSON bool `name:"json" help:"Print one JSON document on standard output."`
}
