package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"slowlane/farm"
)

// The modes of the files that commands write, before the umask.
const (
	ordinaryFile fs.FileMode = 0o666
	secretFile   fs.FileMode = 0o600
)

// savedFile is what a command that writes a file prints.
type savedFile struct {
	File    string `json:"file"`
	Bytes   int64  `json:"bytes"`
	Cursor  string `json:"cursor,omitempty"`
	Warning string `json:"warning,omitempty"`
}

// saveFile writes a file that appears whole or not at all.
func saveFile(path string, content io.Reader, mode fs.FileMode) (saved savedFile, err error) {
	unwritable := func(err error) (savedFile, error) {
		return saved, farm.Invalid("%s cannot be written: %v", path, cmp.Or(errors.Unwrap(err), err)).WithHint("Name a file in a directory that you can write to.")
	}
	partial, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(mode))
	if err != nil {
		return unwritable(err)
	}
	defer func() { _ = partial.Cleanup() }()
	saved.File = path
	if saved.Bytes, err = io.Copy(partial, content); err != nil {
		return saved, err
	}
	if err := partial.CloseAtomicallyReplace(); err != nil {
		return unwritable(err)
	}
	return saved, nil
}

// readFile reads a file of at most limit bytes.
func readFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over %d MiB", path, limit>>20)
	}
	return data, err
}
