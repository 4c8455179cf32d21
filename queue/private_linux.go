package queue

import "syscall"

// serverAttributes keep Ctrl-C from reaching Redis before the farm has shut
// down, and end it if the farm is killed.
func serverAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
