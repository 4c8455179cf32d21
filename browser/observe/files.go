package observe

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"slowlane/farm"
	"slowlane/farm/artifact"
)

// Limits on the files that wait in a lease for the API to collect them.
const (
	maxFileBytes  = 512 << 20
	maxFilesBytes = 1 << 30
	maxFiles      = 1000
)

// Files holds the files that a lease has made until the API has stored them.
// Each has its artifact id from the start.
type Files struct {
	dir string

	mu      sync.Mutex
	waiting []farm.Artifact
	changed chan struct{} // closed and replaced when a file is added
}

// NewFiles keeps files in dir, which is made on first use. The caller removes it.
func NewFiles(dir string) *Files { return &Files{dir: dir, changed: make(chan struct{})} }

// Create makes a file of what write writes. If that fails, there is no file.
func (f *Files) Create(kind, name, contentType string, write func(io.Writer) error) (farm.Artifact, error) {
	return f.create(farm.Artifact{ID: artifact.NewID(), Kind: kind, Name: name, ContentType: contentType}, write)
}

func (f *Files) create(file farm.Artifact, write func(io.Writer) error) (farm.Artifact, error) {
	path := filepath.Join(f.dir, file.ID)
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return farm.Artifact{}, pathless(err)
	}
	out, err := os.Create(path)
	if err != nil {
		return farm.Artifact{}, pathless(err)
	}
	limited := &limitedWriter{w: out}
	buffered := bufio.NewWriter(limited)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if closeErr := out.Close(); err == nil {
		err = closeErr
	}
	file.Name, file.Bytes = artifact.CleanName(file.Name), limited.written
	if err == nil {
		err = f.add(file)
	}
	if err != nil {
		_ = os.Remove(path)
		return farm.Artifact{}, pathless(err)
	}
	return file, nil
}

func (f *Files) add(file farm.Artifact) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	total := file.Bytes
	for _, other := range f.waiting {
		total += other.Bytes
	}
	if len(f.waiting) >= maxFiles || total > maxFilesBytes {
		return farm.Errorf(http.StatusInsufficientStorage, farm.CodeFilesFull, "the session holds too many files that are not stored yet").
			WithHint("Try again shortly. If this stays, the farm's artifact store is failing.")
	}
	f.waiting = append(f.waiting, file)
	close(f.changed)
	f.changed = make(chan struct{})
	return nil
}

// Waiting lists the files, and returns a channel that is closed when one is added.
func (f *Files) Waiting() ([]farm.Artifact, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]farm.Artifact{}, f.waiting...), f.changed
}

// Open returns a file that waits, which the caller closes.
func (f *Files) Open(id string) (*os.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.ContainsFunc(f.waiting, func(a farm.Artifact) bool { return a.ID == id }) {
		return nil, farm.Errorf(http.StatusNotFound, farm.CodeArtifactNotFound, "the session holds no file %.40q", id)
	}
	file, err := os.Open(filepath.Join(f.dir, id))
	return file, pathless(err)
}

// Remove forgets a file. An unknown id is not an error.
func (f *Files) Remove(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.waiting, func(a farm.Artifact) bool { return a.ID == id }); i >= 0 {
		f.waiting = slices.Delete(f.waiting, i, i+1)
		_ = os.Remove(filepath.Join(f.dir, id)) // at worst it goes with the lease
	}
}

func errFileTooLarge() error {
	return farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeArtifactTooLarge, "the file is larger than %d MiB", maxFileBytes>>20).
		WithHint("Ask for less at a time.")
}

type limitedWriter struct {
	w       io.Writer
	written int64
}

func (l *limitedWriter) Write(p []byte) (int, error) {
	l.written += int64(len(p))
	if l.written > maxFileBytes {
		return 0, errFileTooLarge()
	}
	return l.w.Write(p)
}

// pathless drops the lease's path from a file error, since errors reach users.
func pathless(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("keeping a file: %w", e.Err)
	}
	return err
}
