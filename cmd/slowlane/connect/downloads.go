package connect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"

	"slowlane/farm/agent"
)

const (
	// maxTransfers is how many finished downloads may wait to be copied, and how many are remembered.
	maxTransfers = 1000
	// maxDownload is the largest file that a lease lets Chrome save.
	maxDownload = 512 << 20
)

// downloads brings the files that a lease's Chrome saves to the directories that clients have named on this machine.
// Each such directory has a stand-in in the lease. The control connection hears of every download, also of one
// whose client asked for no events.
type downloads struct {
	control  *control
	notes    *log.Logger
	finished chan *transfer

	mu        sync.Mutex
	localDirs map[string]string    // by their stand-ins, whose number the lease bounds
	transfers map[string]*transfer // by the download's guid
	oldest    []string             // the keys of transfers, in order
}

// transfer is the copying of one download.
type transfer struct {
	remote string
	done   chan struct{}
	// Set before done is closed. local is "" for a download that no client has asked for.
	local  string
	failed bool
}

// progress is the params of a downloadProgress event.
type progress struct{ GUID, State, FilePath string }

func newDownloads(c *control, notes *log.Logger) *downloads {
	return &downloads{
		control: c, notes: notes, finished: make(chan *transfer, maxTransfers),
		localDirs: map[string]string{}, transfers: map[string]*transfer{},
	}
}

// listen turns on the control connection's events. That takes a directory, which serves until a client names another.
func (d *downloads) listen(ctx context.Context) error {
	dir, err := makeDirectory(ctx, d.control)
	if err != nil {
		return err
	}
	return d.control.call(ctx, "Browser.setDownloadBehavior", object{"behavior": "allowAndName", "downloadPath": dir, "eventsEnabled": true}, nil)
}

// standIn returns the lease's directory for a local one.
func (d *downloads) standIn(ctx context.Context, localDir string) (string, error) {
	if remote := d.knownStandIn(localDir); remote != "" {
		return remote, nil
	}
	remote, err := makeDirectory(ctx, d.control)
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.localDirs[remote] = localDir
	return remote, nil
}

func (d *downloads) knownStandIn(localDir string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for remote, local := range d.localDirs {
		if local == localDir {
			return remote
		}
	}
	return ""
}

// transferOf returns a download's transfer. A client's connection may hear of it before the control connection does.
func (d *downloads) transferOf(guid string) *transfer {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.transfers[guid] == nil {
		if len(d.oldest) == maxTransfers {
			delete(d.transfers, d.oldest[0])
			d.oldest = d.oldest[1:]
		}
		d.transfers[guid], d.oldest = &transfer{done: make(chan struct{})}, append(d.oldest, guid)
	}
	return d.transfers[guid]
}

// onEvent takes the control connection's events.
func (d *downloads) onEvent(m message) {
	var p progress
	if m.Method != "Browser.downloadProgress" || json.Unmarshal(m.Params, &p) != nil || p.State != "completed" {
		return
	}
	t := d.transferOf(p.GUID)
	if t.remote != "" {
		return // Chrome may say it twice.
	}
	t.remote = cmp.Or(p.FilePath, p.GUID)
	select {
	case d.finished <- t:
	default:
		d.finish(t, fmt.Errorf("%d others are waiting", maxTransfers))
	}
}

// copyAll copies finished downloads, one at a time, until ctx ends.
func (d *downloads) copyAll(ctx context.Context) {
	for {
		select {
		case t := <-d.finished:
			d.finish(t, d.copy(ctx, t))
		case <-ctx.Done():
			return
		}
	}
}

func (d *downloads) finish(t *transfer, err error) {
	if err != nil {
		t.failed = true
		d.notes.Printf("the download %q was not saved: %v", path.Base(t.remote), err)
	}
	close(t.done)
}

func (d *downloads) copy(ctx context.Context, t *transfer) error {
	if !path.IsAbs(t.remote) {
		return errors.New("the farm's Chrome is too old to say where it put it")
	}
	d.mu.Lock()
	dir := d.localDirs[path.Dir(t.remote)]
	d.mu.Unlock()
	if dir == "" {
		return nil
	}
	// The farm chooses only the last part of the path.
	name := path.Base(t.remote)
	if !filepath.IsLocal(name) {
		return errors.New("that is no name for a file")
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	t.local = filepath.Join(dir, name)
	// A client that watches the directory must not find half a file under the name.
	file, err := renameio.NewPendingFile(t.local, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := d.fetch(ctx, t.remote, file); err != nil {
		return err
	}
	// At worst it goes with the lease.
	_ = d.control.call(ctx, agent.CommandRemoveFile, agent.FileChunk{Path: t.remote}, nil)
	return file.CloseAtomicallyReplace()
}

func (d *downloads) fetch(ctx context.Context, remote string, to io.Writer) error {
	for offset := int64(0); offset <= maxDownload; offset += agent.MaxChunk {
		var chunk agent.FileChunk
		if err := d.control.call(ctx, agent.CommandReadFile, agent.FileChunk{Path: remote, Offset: offset}, &chunk); err != nil {
			return err
		}
		if _, err := to.Write(chunk.Data); err != nil || len(chunk.Data) < agent.MaxChunk {
			return err
		}
	}
	return fmt.Errorf("it is larger than %d MiB", maxDownload>>20)
}

// whenCopied holds a client's downloadProgress event of a completed download until the file is on this machine,
// and then gives it the local path. A download that could not be copied is reported as cancelled.
func (d *downloads) whenCopied(ctx context.Context, event []byte) []byte {
	var m message
	var p progress
	if json.Unmarshal(event, &m) != nil || json.Unmarshal(m.Params, &p) != nil || p.State != "completed" {
		return event
	}
	t := d.transferOf(p.GUID)
	select {
	case <-t.done:
	case <-ctx.Done():
		return nil
	}
	if t.failed {
		m.Params, _ = changeParam(m.Params, "state", func(string) (string, error) { return "canceled", nil })
	} else if t.local != "" {
		m.Params, _ = changeParam(m.Params, "filePath", func(string) (string, error) { return t.local, nil })
	}
	return encode(m)
}
