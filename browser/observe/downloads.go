package observe

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/internal/clip"
)

const maxDownloads = 500

// downloads turns each file that a page saves into one of the lease's Files.
type downloads struct {
	// Fixed by start.
	browser *chrome.Browser
	files   *Files
	dir     string
	next    func() int // gives a position for Observer.Since
	cancels []func()

	keeping sync.WaitGroup

	mu     sync.Mutex
	kept   ring[*download]
	closed bool
}

type download struct {
	farm.Download
	guid     string
	position int
}

func (d *downloads) start(b *chrome.Browser, files *Files, next func() int) {
	d.browser, d.files, d.next, d.dir = b, files, next, filepath.Join(files.dir, "downloading")
	d.kept = ring[*download]{maxItems: maxDownloads, evicted: func(old *download) {
		if old.State == "in_progress" {
			d.cancel(old)
		}
	}}
	d.cancels = []func(){
		chrome.On(b.Root(), browser.DownloadWillBegin, d.onBegin),
		chrome.On(b.Root(), browser.DownloadProgress, d.onProgress),
	}
	d.claim()
}

// ClaimDownloads has Chrome save downloads for the observer again. Call it when
// a raw client has left: if that had chosen a directory, Chrome now saves none.
func (o *Observer) ClaimDownloads() { o.downloads.claim() }

func (d *downloads) claim() {
	chrome.Send(d.browser.Root(), browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllowAndName, DownloadPath: d.dir, EventsEnabled: new(true),
	})
}

func (d *downloads) close() {
	for _, cancel := range d.cancels {
		cancel()
	}
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.keeping.Wait()
}

func (d *downloads) cancel(item *download) {
	chrome.Send(d.browser.Root(), browser.CancelDownload, browser.CancelDownloadParams{GUID: item.guid})
}

func (d *downloads) onBegin(e browser.EventDownloadWillBegin) {
	if t := d.browser.Target(target.ID(e.FrameID)); t != nil && t.Private {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.kept.add(&download{guid: e.GUID, position: d.next(), Download: farm.Download{
		Name: artifact.CleanName(e.SuggestedFilename), URL: clip.JSON(e.URL, 500), State: "in_progress", ArtifactID: artifact.NewID(),
	}}, 0)
}

func (d *downloads) onProgress(e browser.EventDownloadProgress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.kept.items, func(item *download) bool { return item.guid == e.GUID })
	if i < 0 || d.closed {
		return
	}
	item := d.kept.items[i]
	item.Bytes = int64(e.ReceivedBytes)
	switch {
	case e.State == browser.DownloadProgressStateCanceled:
		d.finish(item, "canceled", nil)
	case max(e.ReceivedBytes, e.TotalBytes) > maxFileBytes:
		d.cancel(item)
		d.finish(item, "failed", errFileTooLarge())
	case d.bytesUnderWay() > maxFilesBytes:
		d.cancel(item)
		d.finish(item, "failed", fmt.Errorf("the downloads under way are larger than %d MiB together", maxFilesBytes>>20))
	case e.State == browser.DownloadProgressStateCompleted:
		item.guid = ""
		// It is opened at once: a raw client may move a file in its own directory.
		saved, err := os.Open(cmp.Or(e.FilePath, filepath.Join(d.dir, e.GUID)))
		if err != nil {
			d.finish(item, "failed", pathless(err))
			return
		}
		file := farm.Artifact{ID: item.ArtifactID, Kind: "download", Name: item.Name}
		d.keeping.Go(func() {
			err := d.keep(file, saved, e.GUID)
			d.mu.Lock()
			defer d.mu.Unlock()
			if err != nil {
				d.finish(item, "failed", err)
			} else {
				d.finish(item, "completed", nil)
			}
		})
	}
}

func (d *downloads) bytesUnderWay() (total int64) {
	for _, item := range d.kept.items {
		if item.State == "in_progress" {
			total += item.Bytes
		}
	}
	return total
}

// keep copies a saved file, and removes it unless it is a raw client's.
func (d *downloads) keep(file farm.Artifact, saved *os.File, guid string) error {
	defer os.Remove(filepath.Join(d.dir, guid))
	defer saved.Close()
	file.ContentType = mime.TypeByExtension(filepath.Ext(file.Name))
	_, err := d.files.create(file, func(w io.Writer) error {
		_, err := io.Copy(w, saved)
		return err
	})
	return err
}

func (d *downloads) finish(item *download, state string, err error) {
	item.State, item.guid, item.position = state, "", d.next()
	if state != "completed" {
		item.ArtifactID = ""
	}
	if err != nil {
		item.Error = err.Error()
	}
}

// since lists the downloads that began or ended after a position.
func (d *downloads) since(position int) (list []farm.Download) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, item := range d.kept.items {
		if item.position > position {
			list = append(list, item.Download)
		}
	}
	return list
}

func (d *downloads) list() (list []farm.Download, dropped int) {
	list = d.since(0)
	d.mu.Lock()
	defer d.mu.Unlock()
	return list, d.kept.dropped
}
