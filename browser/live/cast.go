package live

import (
	"bytes"
	"cmp"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

const (
	// frameGap paces the acknowledgements, and so Chrome's encoding, to 30 frames a second.
	frameGap = time.Second / 30
	// settleAfter is the quiet after which the screen is taken once more. Chrome drops frames
	// while some are unacknowledged, and the last of an animation may be among them.
	settleAfter  = 300 * time.Millisecond
	frameQuality = 75
	maxFrameSide = 1600
)

// cast is the screencast of one tab. Its fields are guarded by Stage.mu.
type cast struct {
	tab     *chrome.Target
	screen  screen
	loading bool
	// judged is set once it has been asked whether the last load failed.
	judged, failed bool
	nextAck        time.Time
	settle         *time.Timer
	handlers       []func()
}

// screen is what Chrome says of a frame.
type screen struct {
	Width  float64
	Height float64
	// Zoom is below 1 where a phone shows a wide page whole.
	Zoom float64
}

// at turns a place in the frame into the CSS pixels that Chrome takes input in.
func (s screen) at(p farm.LivePoint) (x, y float64) {
	zoom := cmp.Or(s.Zoom, 1)
	return p.X * s.Width / zoom, p.Y * s.Height / zoom
}

// on handles an event of c's tab under mu, for as long as c is the cast that is shown.
func on[E any](s *Stage, c *cast, event cdp.Event[E], receive func(E)) {
	c.handlers = append(c.handlers, chrome.On(c.tab.Session, event, func(e E) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.cast == c {
			receive(e)
		}
	}))
}

// startCast needs mu.
func (s *Stage) startCast(tab *chrome.Target) *cast {
	c := &cast{tab: tab}
	on(s, c, page.ScreencastFrame, func(e page.EventScreencastFrame) {
		c.acknowledge(e.SessionID)
		if m := e.Metadata; m != nil {
			c.screen = screen{Width: m.DeviceWidth, Height: m.DeviceHeight, Zoom: m.PageScaleFactor}
		}
		if !bytes.Equal(e.Data, s.frame) {
			s.publish(nil, e.Data)
			c.settleSoon()
		}
	})
	setLoading := func(frame cdp.FrameID, loading bool) {
		if frame == tab.FrameID() {
			c.loading, c.judged = loading, false
			signal(s.wake)
		}
	}
	on(s, c, page.FrameStartedLoading, func(e page.EventFrameStartedLoading) { setLoading(e.FrameID, true) })
	on(s, c, page.FrameStoppedLoading, func(e page.EventFrameStoppedLoading) { setLoading(e.FrameID, false) })
	on(s, c, page.JavascriptDialogOpening, func(e page.EventJavascriptDialogOpening) {
		signal(s.wake)
		if e.Type != page.DialogTypeAlert {
			return
		}
		alert := &farm.StepDialog{TabID: tab.TabID, Type: string(e.Type), Message: clip.Chars(e.Message, 300), State: "open"}
		for _, v := range s.viewers {
			v.tell(farm.LiveEvent{Type: "alert", Alert: alert})
		}
	})
	c.settle = time.AfterFunc(settleAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.cast != c {
			return
		}
		tab.Send(page.CommandStopScreencast, nil)
		c.begin()
		if s.frame == nil {
			c.settle.Reset(5 * settleAfter)
		}
	})
	c.begin()
	return c
}

// begin starts the screencast, which opens with a frame of the screen as it is.
func (c *cast) begin() {
	chrome.Send(c.tab, page.StartScreencast, page.StartScreencastParams{
		Format: page.StartScreencastFormatJpeg, Quality: new(int64(frameQuality)), MaxWidth: maxFrameSide, MaxHeight: maxFrameSide,
	})
}

func (c *cast) settleSoon() { c.settle.Reset(settleAfter) }

// acknowledge lets Chrome send another frame: at once after a pause, and evenly during an animation.
func (c *cast) acknowledge(screencast int64) {
	wait := max(0, time.Until(c.nextAck))
	c.nextAck = time.Now().Add(wait + frameGap)
	time.AfterFunc(wait, func() {
		chrome.Send(c.tab, page.ScreencastFrameAck, page.ScreencastFrameAckParams{SessionID: screencast})
	})
}

func (c *cast) end() {
	c.settle.Stop()
	for _, cancel := range c.handlers {
		cancel()
	}
	c.tab.Send(page.CommandStopScreencast, nil)
}
