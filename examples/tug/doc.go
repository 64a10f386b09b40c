// Package tug is a game of your own, from its rules to a player: rules is the game, server is
// tickmesh with that game in it, and player is its client.
//
//	go run ./examples/tug/server serve
//	go run ./examples/tug/player -name ann
package tug
