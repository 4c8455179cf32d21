// Package video films tabs with Chrome's own encoder, which writes AV1 in a fragmented MP4.
package video

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	cdpio "github.com/chromedp/cdproto/io"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// ContentType is that of every video.
const ContentType = "video/mp4"

const (
	// MaxBytes bounds one video.
	MaxBytes = 100 << 20
	// lastFragment is the share of a limit that is left for what Chrome still holds when it is told to stop.
	lastFragment = 0.2
	maxSide      = 1280
	frameRate    = 15
	drainEvery   = 500 * time.Millisecond
	// answerWithin bounds each command. The browser answers them itself, however busy the page is.
	answerWithin = 3 * time.Second
)

// Outcome is how a filming ended.
type Outcome struct {
	// Playable is false if the tab closed before Chrome had handed over a picture.
	Playable bool
	// Cut says that the video ends early, as it reached its limit.
	Cut bool
}

// Filming is a video that is being written.
type Filming struct {
	tab    *chrome.Session
	stream cdpio.StreamHandle
	out    io.Writer
	limit  int64
	stop   context.CancelFunc
	done   chan struct{}

	// Owned by run until done is closed.
	written int64
	outcome Outcome
	err     error
}

// Start films a tab into out, until Stop, the tab's end, or the limit in bytes.
func Start(ctx context.Context, tab *chrome.Session, out io.Writer, limit int64) (*Filming, error) {
	started, err := cdp.Call(ctx, tab, page.StartScreenRecording, page.StartScreenRecordingParams{MaxWidth: maxSide, MaxHeight: maxSide, FrameRate: frameRate})
	if _, refused := errors.AsType[*cdproto.Error](err); refused {
		return nil, farm.Errorf(http.StatusNotImplemented, farm.CodeVideoUnavailable, "this Chrome records no video: %v", err).
			WithHint("Use a newer Chrome, or leave video out.")
	} else if err != nil {
		return nil, err
	}
	f := &Filming{tab: tab, stream: started.Stream, out: out, limit: limit, done: make(chan struct{})}
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	go f.run(ctx)
	return f, nil
}

// Done is closed when the filming has ended.
func (f *Filming) Done() <-chan struct{} { return f.done }

// Stop ends the video, and returns when all of it is written. It may be called again.
func (f *Filming) Stop() (Outcome, error) {
	f.stop()
	<-f.done
	return f.outcome, f.err
}

func (f *Filming) run(ctx context.Context) {
	defer close(f.done)
	for f.err == nil && !f.outcome.Cut && ctx.Err() == nil {
		select {
		case <-time.After(drainEvery):
		case <-ctx.Done():
		case <-f.tab.Done():
			return
		}
		f.drain(ctx)
		f.outcome.Cut = float64(f.written) > float64(f.limit)*(1-lastFragment)
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWithin)
	defer cancel()
	_ = f.tab.Call(stopping, page.CommandStopScreenRecording, nil, nil) // What has been written plays without its end.
	f.drain(ctx)
	chrome.Send(f.tab, cdpio.Close, cdpio.CloseParams{Handle: f.stream})
}

// drain writes what Chrome has ready. No read is given up for ctx's sake, as its bytes would be lost.
func (f *Filming) drain(ctx context.Context) {
	const headerBytes = 256 // more than Chrome writes before the first picture
	for f.err == nil && f.written < f.limit {
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWithin)
		chunk, err := cdp.Call(reading, f.tab, cdpio.Read, cdpio.ReadParams{Handle: f.stream, Size: min(1<<20, f.limit-f.written)})
		cancel()
		if err != nil && errors.Is(reading.Err(), context.DeadlineExceeded) {
			f.limit = f.written // What follows a gap would not play.
		}
		if err != nil || len(chunk.Data) == 0 {
			return
		}
		_, f.err = f.out.Write(chunk.Data)
		f.written += int64(len(chunk.Data))
		f.outcome.Playable = f.written > headerBytes
	}
}
