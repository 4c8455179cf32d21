package node

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"slowlane/pool/local"
	"slowlane/queue"
)

const (
	scratchPattern = "slowlane-private-*"
	// ownerFile is locked for as long as the process lives. It names a farm that ends with the process.
	ownerFile = "owner"
	// clearWithin bounds ending the browsers of a farm that was killed.
	clearWithin = 10 * time.Second
)

// scratch is a process's temporary directory. If the process is killed, the next one to start removes it.
type scratch struct {
	dir   string
	owner *os.File
}

func newScratch(ctx context.Context) (_ *scratch, err error) {
	clearAbandoned(ctx)
	s := &scratch{}
	if s.dir, err = os.MkdirTemp("", scratchPattern); err != nil {
		return nil, err
	}
	// It gets its name once it is locked, so that nobody takes this directory for an abandoned one.
	if s.owner, err = os.CreateTemp(s.dir, ""); err == nil {
		err = errors.Join(syscall.Flock(int(s.owner.Fd()), syscall.LOCK_EX), os.Rename(s.owner.Name(), filepath.Join(s.dir, ownerFile)))
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

func (s *scratch) remove() {
	_ = os.RemoveAll(s.dir) // or else the next start does
	_ = s.owner.Close()
}

// noteFarm names the farm whose browsers are to go with the directory, if its records do.
func (s *scratch) noteFarm(ctx context.Context, store *queue.Store, endsHere bool) error {
	if !endsHere {
		return nil
	}
	id, err := store.FarmID(ctx)
	if err == nil {
		_, err = s.owner.WriteString(id)
	}
	return err
}

// clearAbandoned removes what this user's killed farms have left: their browsers, and their directories.
func clearAbandoned(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, clearWithin)
	defer cancel()
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), scratchPattern)) // the pattern is sound
	for _, dir := range dirs {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		owner, err := os.Open(filepath.Join(dir, ownerFile))
		if err != nil {
			continue
		}
		if syscall.Flock(int(owner.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil && stopBrowsers(ctx, owner) == nil {
			_ = os.RemoveAll(dir)
		}
		_ = owner.Close()
	}
}

func stopBrowsers(ctx context.Context, owner io.Reader) error {
	farmID, err := io.ReadAll(owner)
	if err != nil || len(farmID) == 0 {
		return err
	}
	driver := local.New(local.Config{FarmID: string(farmID)})
	agents, err := driver.List(ctx)
	for _, agent := range agents {
		err = errors.Join(err, driver.Stop(ctx, agent.ID))
	}
	return err
}
