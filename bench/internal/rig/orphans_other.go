//go:build !linux

package rig

import "errors"

func adoptOrphans(uintptr) error {
	return errors.New("counting the CPU time of Chrome's helpers needs Linux")
}
