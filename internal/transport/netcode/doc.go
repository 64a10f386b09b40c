// Package netcode implements the netcode 1.02 standard: connect tokens, the
// handshake, and encrypted packets with replay protection.
//
// [Server] and [Client] are state machines. Time, randomness and packets come
// in as arguments, and packets go out through a function. Every now is a
// duration on one monotonic clock.
//
// A token holds one pair of keys for all the servers that it lists, and the
// nonce is the sequence number. These rules keep nonces apart, and any
// conforming peer accepts them:
//   - A client has one sequence, whichever server it talks to.
//   - A server's handshake packets count from a random point above 2^63.
//   - The n-th server of a token starts the connection's sequence at n * 2^32.
//   - A token opens one connection on a server. That is remembered in memory
//     only, so a client must never use a token again on a server that it has answered.
package netcode
