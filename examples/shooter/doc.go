// Package shooter is a whole team game, from the queue to a stored result. README.md says how to run it.
package shooter
