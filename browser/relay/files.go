package relay

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// maxPathParts bounds the directories that one file can bring with it.
const maxPathParts = 32

// adding is held from the check for room until the room is taken. A process serves one lease.
var adding sync.Mutex

// clientFiles are those in Filter.Dir. The root keeps every path inside it, through links too.
type clientFiles struct{ root *os.Root }

func openClientFiles(dir string) (clientFiles, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return clientFiles{}, err
	}
	root, err := os.OpenRoot(dir)
	return clientFiles{root}, err
}

// nameOf turns a client's path into a name under the root.
func (f clientFiles) nameOf(path string) (string, error) {
	name, inside := strings.CutPrefix(path, f.root.Name()+"/")
	if !inside || path != filepath.Clean(path) {
		return "", fmt.Errorf("%.100q is not in a directory from %s", path, agent.CommandMakeDirectory)
	}
	if strings.Count(name, "/") >= maxPathParts {
		return "", fmt.Errorf("%.100q lies more than %d directories deep", path, maxPathParts)
	}
	return name, nil
}

// checkRoom refuses to add size bytes to a lease that holds too much. The caller holds adding.
func (f clientFiles) checkRoom(size int64) error {
	count := 0
	// What cannot be read is a download that Chrome has just renamed.
	_ = fs.WalkDir(f.root.FS(), ".", func(name string, _ fs.DirEntry, _ error) error {
		count++
		if info, err := f.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return nil
	})
	if count > agent.MaxClientFiles || size > agent.MaxClientBytes {
		return farm.Errorf(http.StatusInsufficientStorage, farm.CodeUploadLimit, "the session's files would pass %d MiB, or %d in number",
			agent.MaxClientBytes>>20, agent.MaxClientFiles).WithHint("Send less, or open a new session.")
	}
	return nil
}

func (f clientFiles) makeDirectory(agent.FileChunk) (agent.FileChunk, error) {
	adding.Lock()
	defer adding.Unlock()
	if err := f.checkRoom(0); err != nil {
		return agent.FileChunk{}, err
	}
	name := rand.Text()
	return agent.FileChunk{Path: filepath.Join(f.root.Name(), name)}, f.root.Mkdir(name, 0o700)
}

func (f clientFiles) append(in agent.FileChunk) (none agent.FileChunk, err error) {
	name, err := f.nameOf(in.Path)
	if err != nil {
		return none, err
	}
	adding.Lock()
	defer adding.Unlock()
	if err := f.checkRoom(int64(len(in.Data))); err != nil {
		return none, err
	}
	if err := f.root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return none, err
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return none, err
	}
	_, err = file.Write(in.Data)
	if err = errors.Join(err, file.Close()); err != nil || in.ModifiedMs == 0 {
		return none, err
	}
	return none, f.root.Chtimes(name, time.Time{}, time.UnixMilli(in.ModifiedMs))
}

func (f clientFiles) read(in agent.FileChunk) (out agent.FileChunk, err error) {
	name, err := f.nameOf(in.Path)
	if err != nil {
		return out, err
	}
	file, err := f.root.Open(name)
	if err != nil {
		return out, err
	}
	defer file.Close()
	if _, err := file.Seek(in.Offset, io.SeekStart); err != nil {
		return out, err
	}
	out.Data, err = io.ReadAll(io.LimitReader(file, agent.MaxChunk))
	return out, err
}

func (f clientFiles) remove(in agent.FileChunk) (none agent.FileChunk, err error) {
	name, err := f.nameOf(in.Path)
	if err != nil {
		return none, err
	}
	return none, f.root.Remove(name)
}
