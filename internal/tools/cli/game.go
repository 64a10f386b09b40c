package cli

type gameCmd struct {
	Push   gamePush   `cmd:"" help:"Give a module to a cluster, whose new matches then run it."`
	List   gameList   `cmd:"" help:"List a cluster's games and their versions."`
	Remove gameRemove `cmd:"" help:"Keep a cluster's new matches from a version that was pushed."`
	Build  gameBuild  `cmd:"" help:"Build a game's rules into a WebAssembly module."`
	Check  gameCheck  `cmd:"" help:"Find out whether a module is deterministic."`
}
