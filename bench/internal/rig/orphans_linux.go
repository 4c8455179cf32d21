package rig

import "golang.org/x/sys/unix"

// adoptOrphans makes this process the parent of Chrome's helpers once Chrome is killed, so that their
// CPU time is counted.
func adoptOrphans(on uintptr) error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, on, 0, 0, 0) }
