package live

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"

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

type params = map[string]any

// cast is the screencast of one tab. Its fields are guarded by Stage.mu.
type cast struct {
	tab      *chrome.Target
	screen   screen
	loading  bool
	nextAck  time.Time
	settle   *time.Timer
	handlers []func()
}

// screen is what Chrome says of a frame.
type screen struct {
	Width  float64 `json:"deviceWidth"`
	Height float64 `json:"deviceHeight"`
	// Zoom is below 1 where a phone shows a wide page whole.
	Zoom float64 `json:"pageScaleFactor"`
}

// at turns a place in the frame into the CSS pixels that Chrome takes input in.
func (s screen) at(p farm.LivePoint) params {
	zoom := cmp.Or(s.Zoom, 1)
	return params{"x": p.X * s.Width / zoom, "y": p.Y * s.Height / zoom}
}

// startCast needs mu.
func (s *Stage) startCast(tab *chrome.Target) *cast {
	c := &cast{tab: tab}
	type event struct {
		Data      []byte `json:"data"`
		Metadata  screen `json:"metadata"`
		SessionID int    `json:"sessionId"`
		FrameID   string `json:"frameId"`
		Type      string `json:"type"`
		Message   string `json:"message"`
	}
	on := func(method string, receive func(event)) {
		c.handlers = append(c.handlers, tab.Handle(method, func(raw jsonv2.Value) {
			var e event
			if json.Unmarshal(raw, &e) != nil {
				return
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.cast == c {
				receive(e)
			}
		}))
	}
	on("Page.screencastFrame", func(e event) {
		c.acknowledge(e.SessionID)
		c.screen = e.Metadata
		if !bytes.Equal(e.Data, s.frame) {
			s.publish(nil, e.Data)
			c.settleSoon()
		}
	})
	for method, loading := range map[string]bool{"Page.frameStartedLoading": true, "Page.frameStoppedLoading": false} {
		on(method, func(e event) {
			if e.FrameID == string(tab.ID) {
				c.loading = loading
				signal(s.wake)
			}
		})
	}
	on("Page.javascriptDialogOpening", func(e event) {
		signal(s.wake)
		if e.Type == "alert" {
			for _, v := range s.viewers {
				v.tell(farm.LiveEvent{Type: "alert", Alert: &farm.StepDialog{TabID: tab.TabID, Type: e.Type, Message: clip.Chars(e.Message, 300), State: "open"}})
			}
		}
	})
	c.settle = time.AfterFunc(settleAfter, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.cast != c {
			return
		}
		tab.Send("Page.stopScreencast", nil)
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
	c.tab.Send("Page.startScreencast", params{"format": "jpeg", "quality": frameQuality, "maxWidth": maxFrameSide, "maxHeight": maxFrameSide})
}

func (c *cast) settleSoon() { c.settle.Reset(settleAfter) }

// acknowledge lets Chrome send another frame: at once after a pause, and evenly during an animation.
func (c *cast) acknowledge(screencast int) {
	wait := max(0, time.Until(c.nextAck))
	c.nextAck = time.Now().Add(wait + frameGap)
	time.AfterFunc(wait, func() { c.tab.Send("Page.screencastFrameAck", params{"sessionId": screencast}) })
}

func (c *cast) end() {
	c.settle.Stop()
	for _, cancel := range c.handlers {
		cancel()
	}
	c.tab.Send("Page.stopScreencast", nil)
}
