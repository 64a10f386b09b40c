package dev

import "syscall"

// endWithParent keeps a backend from outliving this process, even after a kill -9.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
