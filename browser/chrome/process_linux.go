package chrome

import "syscall"

// processAttributes give Chrome a process group to be killed by. Pdeathsig
// ends even a frozen Chrome, which would not notice its pipe closing.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
