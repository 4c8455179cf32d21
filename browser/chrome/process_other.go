//go:build !linux

package chrome

import "syscall"

// processAttributes give Chrome a process group to be killed by.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
