package cli

type gameCmd struct {
	Build gameBuild `cmd:"" help:"Build a game's rules into a WebAssembly module."`
	Check gameCheck `cmd:"" help:"Find out whether a module is deterministic."`
}
