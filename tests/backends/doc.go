// Package backends tests real nodes as backends meet them: with stock NATS clients in three languages, with
// bad input, and while nodes fail.
package backends
