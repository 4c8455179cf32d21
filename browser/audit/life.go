package audit

import (
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
)

// milestones are when the tab's current document got somewhere; zero if it has not.
type milestones struct {
	document                cdp.LoaderID // also the id of its request
	parsed, painted, loaded time.Time
	frames                  int // its child frames
}

// watchLife follows the documents that a tab loads from now on.
func watchLife(tab *chrome.Target) (current func() milestones, stop func()) {
	var mu sync.Mutex
	var m milestones
	frames := map[cdp.FrameID]bool{}
	locked := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	cancels := []func(){
		chrome.On(tab.Session, page.FrameNavigated, func(e page.EventFrameNavigated) {
			if e.Frame.ParentID == "" {
				locked(func() { m, frames = milestones{document: e.Frame.LoaderID}, map[cdp.FrameID]bool{} })
			}
		}),
		chrome.On(tab.Session, page.LifecycleEvent, func(e page.EventLifecycleEvent) {
			locked(func() {
				moments := map[string]*time.Time{"DOMContentLoaded": &m.parsed, "firstContentfulPaint": &m.painted, "load": &m.loaded}
				if moment := moments[e.Name]; moment != nil && e.LoaderID == m.document {
					*moment = time.Now()
				}
			})
		}),
		chrome.On(tab.Session, page.FrameAttached, func(e page.EventFrameAttached) { locked(func() { frames[e.FrameID] = true }) }),
		chrome.On(tab.Session, page.FrameDetached, func(e page.EventFrameDetached) {
			if e.Reason == page.FrameDetachedReasonRemove { // else it only moved to another process
				locked(func() { delete(frames, e.FrameID) })
			}
		}),
	}
	current = func() (now milestones) {
		locked(func() { now, now.frames = m, len(frames) })
		return now
	}
	return current, func() {
		for _, cancel := range cancels {
			cancel()
		}
	}
}
