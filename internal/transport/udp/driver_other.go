//go:build !linux

package udp

var newDriver = newPortable
