//go:build !linux

package queue

import "syscall"

// serverAttributes keep Ctrl-C from reaching Redis before the farm has shut down.
func serverAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
