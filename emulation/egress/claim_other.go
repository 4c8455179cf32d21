//go:build !linux

package egress

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A claim is a lock on an empty file.
func hold(name string) (release func(), err error) {
	file, err := os.OpenFile(filepath.Join(os.TempDir(), name), os.O_CREATE|os.O_RDONLY|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _, _ = os.Remove(file.Name()), file.Close() }, nil
}

// held takes any doubt, such as running out of descriptors, for a claim.
func held(name string) bool {
	file, err := os.Open(filepath.Join(os.TempDir(), name))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}
