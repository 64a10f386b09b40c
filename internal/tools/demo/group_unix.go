//go:build unix

package demo

import "syscall"

// ownGroup keeps the terminal's Ctrl-C from a node, which would drain while the demo winds up.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
