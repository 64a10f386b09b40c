package demo

import "syscall"

// ownGroup keeps the console's Ctrl-C from a node, which would drain while the demo winds up.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
