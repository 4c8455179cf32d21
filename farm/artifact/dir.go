package artifact

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	formatVersion  = 1
	maxHeaderBytes = 4096
	partialPrefix  = "partial-"
	// A partial file that has not grown for this long lost its writer.
	partialMaxAge = time.Hour
)

// header is the first line of an artifact's file; the content follows it.
// One file for both lets a single rename publish them together.
type header struct {
	Version int `json:"version"`
	Meta
}

// Dir is a Store in a directory.
type Dir struct {
	path   string
	limits Limits
	now    func() time.Time

	mu   sync.Mutex
	used int64 // bytes at the last scan, plus what was put since
	// owners holds whose the files were when the store was last full, so that each header is read once.
	owners map[fileVersion]string
}

// fileVersion tells a file from a later one under the same id.
type fileVersion struct {
	id      string
	written int64
}

// OpenDir opens the store at path, creating it if need be.
func OpenDir(path string, limits Limits) (*Dir, error) { return openDir(path, limits, time.Now) }

func openDir(path string, limits Limits, now func() time.Time) (*Dir, error) {
	limits, err := limits.WithDefaults()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("creating the artifact directory: %w", err)
	}
	d := &Dir{path: path, limits: limits, now: now}
	return d, d.Prune(context.Background())
}

// Put implements Store.
func (d *Dir) Put(ctx context.Context, meta Meta, content io.Reader) (Meta, error) {
	meta, err := Complete(meta, d.now())
	if err != nil {
		return Meta{}, err
	}
	partial, err := os.CreateTemp(d.path, partialPrefix)
	if err != nil {
		return Meta{}, FileError(err)
	}
	defer os.Remove(partial.Name())
	size, err := d.write(partial, meta, content)
	if err = errors.Join(FileError(err), FileError(partial.Close()), ctx.Err()); err != nil {
		return Meta{}, err
	}
	if err := d.publish(partial.Name(), meta, size); err != nil {
		return Meta{}, FileError(err)
	}
	return d.stat(meta.ID)
}

// write fills f and returns its length.
func (d *Dir) write(f *os.File, meta Meta, content io.Reader) (int64, error) {
	line, err := json.Marshal(header{formatVersion, meta})
	if err != nil {
		return 0, err
	}
	if len(line) >= maxHeaderBytes {
		return 0, fmt.Errorf("an artifact's description must be under %d bytes", maxHeaderBytes)
	}
	if _, err := f.Write(append(line, '\n')); err != nil {
		return 0, err
	}
	n, err := io.Copy(f, io.LimitReader(content, d.limits.MaxFileBytes+1))
	if err != nil {
		return 0, err
	}
	if n > d.limits.MaxFileBytes {
		return 0, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, d.limits.MaxFileBytes)
	}
	return int64(len(line)) + 1 + n, f.Sync()
}

// publish makes room for a written file and gives it its final name, unless
// that name is taken.
func (d *Dir) publish(partial string, meta Meta, size int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.stat(meta.ID); err == nil {
		return nil
	}
	size = max(size, BlockBytes)
	if d.used+size > d.limits.MaxTotalBytes {
		if err := d.shrink(Holding{meta.ID, meta.Owner, size}); err != nil {
			return err
		}
	}
	// A scan reads ages from the directory alone.
	if err := os.Chtimes(partial, meta.CreatedAt, meta.CreatedAt); err != nil {
		return err
	}
	d.used += size
	return os.Rename(partial, filepath.Join(d.path, meta.ID))
}

// Open implements Store.
func (d *Dir) Open(_ context.Context, id string) (Meta, io.ReadSeekCloser, error) { return d.open(id) }

func (d *Dir) open(id string) (Meta, io.ReadSeekCloser, error) {
	if !ValidID(id) {
		return Meta{}, nil, ErrNotFound
	}
	f, err := os.Open(filepath.Join(d.path, id))
	if errors.Is(err, fs.ErrNotExist) {
		return Meta{}, nil, ErrNotFound
	} else if err != nil {
		return Meta{}, nil, FileError(err)
	}
	meta, offset, err := d.readHeader(f)
	if err != nil {
		_ = f.Close()
		return Meta{}, nil, fmt.Errorf("artifact %s: %w", id, FileError(err))
	}
	return meta, struct {
		io.ReadSeeker
		io.Closer
	}{io.NewSectionReader(f, offset, meta.Size), f}, nil
}

func (d *Dir) readHeader(f *os.File) (meta Meta, offset int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return Meta{}, 0, err
	}
	var h header
	line, err := bufio.NewReaderSize(f, maxHeaderBytes).ReadSlice('\n')
	if err != nil || json.Unmarshal(line, &h) != nil {
		return Meta{}, 0, errors.New("its file is damaged")
	}
	if h.Version != formatVersion {
		return Meta{}, 0, fmt.Errorf("it has format %d, and this Slowlane reads format %d", h.Version, formatVersion)
	}
	h.Size = info.Size() - int64(len(line))
	h.ExpiresAt = h.CreatedAt.Add(d.limits.Retention)
	if !d.now().Before(h.ExpiresAt) {
		return Meta{}, 0, ErrNotFound
	}
	return h.Meta, int64(len(line)), nil
}

func (d *Dir) stat(id string) (Meta, error) {
	meta, content, err := d.open(id)
	if err != nil {
		return Meta{}, err
	}
	return meta, FileError(content.Close())
}

// List implements Store. It passes over files that it cannot read.
func (d *Dir) List(ctx context.Context, keep func(Meta) bool) ([]Meta, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return nil, FileError(err)
	}
	var list []Meta
	for _, e := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if meta, err := d.stat(e.Name()); err == nil && keep(meta) {
			list = append(list, meta)
		}
	}
	slices.SortStableFunc(list, func(a, b Meta) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return list, nil
}

// Delete implements Store.
func (d *Dir) Delete(_ context.Context, id string) error {
	if !ValidID(id) {
		return nil
	}
	return FileError(d.remove(id))
}

// Prune implements Store.
func (d *Dir) Prune(context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return FileError(d.shrink(Holding{}))
}

// shrink removes what has expired, then what Evict chooses until there is
// room for incoming. It leaves files that are not the store's.
func (d *Dir) shrink(incoming Holding) error {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	var files []fs.FileInfo
	d.used = 0
	now := d.now()
	for _, e := range entries {
		info, err := e.Info()
		switch {
		case err != nil: // removed since the listing
		case ValidID(e.Name()) && now.Sub(info.ModTime()) < d.limits.Retention:
			files = append(files, info)
			d.used += max(info.Size(), BlockBytes)
		case ValidID(e.Name()), strings.HasPrefix(e.Name(), partialPrefix) && time.Since(info.ModTime()) > partialMaxAge:
			if err := d.remove(e.Name()); err != nil {
				return err
			}
		}
	}
	if d.used+incoming.Bytes <= d.limits.MaxTotalBytes {
		return nil
	}
	for _, h := range Evict(append(d.holdings(files), incoming), d.limits.MaxTotalBytes, incoming.ID) {
		if err := d.remove(h.ID); err != nil {
			return err
		}
		d.used -= h.Bytes
	}
	return nil
}

// holdings weighs files, oldest first. One that cannot be read has no owner.
func (d *Dir) holdings(files []fs.FileInfo) []Holding {
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	list, owners := make([]Holding, len(files)), make(map[fileVersion]string, len(files))
	for i, f := range files {
		version := fileVersion{f.Name(), f.ModTime().UnixNano()}
		owner, known := d.owners[version]
		if !known {
			meta, err := d.stat(f.Name())
			owner, known = meta.Owner, err == nil
		}
		if known {
			owners[version] = owner
		}
		list[i] = Holding{f.Name(), owner, max(f.Size(), BlockBytes)}
	}
	d.owners = owners
	return list
}

func (d *Dir) remove(name string) error {
	if err := os.Remove(filepath.Join(d.path, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// FileError drops the server's path from a file error, since errors reach users. A full disk becomes ErrFull.
func FileError(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && (errno == syscall.ENOSPC || errno == syscall.EDQUOT) {
		return fmt.Errorf("%w: the server's disk is full (%v)", ErrFull, errno) //nolint:errorlint // wrapping it would map it twice
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("artifact store: %s: %w", e.Op, e.Err)
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return fmt.Errorf("artifact store: %s: %w", e.Op, e.Err)
	}
	return err
}
