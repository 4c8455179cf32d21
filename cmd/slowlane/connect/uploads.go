package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"slowlane/farm/agent"
)

// upload copies files and directories of this machine into the lease, and returns their paths there.
func upload(ctx context.Context, c *control, paths []string) ([]string, error) {
	copies := []string{}
	for _, local := range paths {
		// Each has a directory of its own, since two may have one name.
		dir, err := makeDirectory(ctx, c)
		if err != nil {
			return nil, err
		}
		remote := path.Join(dir, filepath.Base(local))
		if err := uploadTree(ctx, c, local, remote); err != nil {
			return nil, fmt.Errorf("slowlane connect cannot send %.200q to the browser: %w", local, err)
		}
		copies = append(copies, remote)
	}
	return copies, nil
}

func makeDirectory(ctx context.Context, c *control) (string, error) {
	var made agent.FileChunk
	err := c.call(ctx, agent.CommandMakeDirectory, nil, &made)
	return made.Path, err
}

// uploadTree copies a file, or the regular files under a directory.
func uploadTree(ctx context.Context, c *control, local, remote string) error {
	info, err := os.Stat(local)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return uploadFile(ctx, c, local, remote)
	case !info.IsDir():
		return errors.New("it is neither a file nor a directory")
	}
	return fs.WalkDir(os.DirFS(local), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return uploadFile(ctx, c, filepath.Join(local, name), path.Join(remote, name))
	})
}

func uploadFile(ctx context.Context, c *control, local, remote string) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > agent.MaxClientBytes { // Refused halfway, it would leave the lease full.
		return fmt.Errorf("it is larger than the %d MiB that a session holds", agent.MaxClientBytes>>20)
	}
	for {
		data, err := io.ReadAll(io.LimitReader(file, agent.MaxChunk))
		if err != nil {
			return err
		}
		err = c.call(ctx, agent.CommandAppendFile, agent.FileChunk{Path: remote, Data: data, ModifiedMs: info.ModTime().UnixMilli()}, nil)
		if err != nil || len(data) < agent.MaxChunk {
			return err
		}
	}
}
