package speculate

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/jpeg"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp"
	cdppage "github.com/chromedp/cdproto/page"
	"golang.org/x/image/draw"

	"slowlane/browser/interact/outline"
	"slowlane/farm"
)

const (
	thumbnailSide   = 320
	thumbnailWithin = 3 * time.Second
	maxShownErrors  = 5
	maxShownURL     = 1000
)

// view needs mu.
func (f *fork) view(thumbnails bool) farm.Fork {
	v := farm.Fork{
		ID: f.id, State: f.state, URL: outline.OneLine(f.url, maxShownURL), TabID: f.parent.TabID, Strategy: f.strategy, EndedBy: f.endedBy,
		Notes: slices.Clone(f.notes), CreatedAt: f.created, Telemetry: f.telemetry(),
	}
	if f.winner != nil {
		v.Winner = f.winner.id
	}
	if f.commit != nil && f.state != farm.ForkFailed {
		v.Committed = f.commit.branch.id
	}
	if v.State == farm.ForkOpen {
		v.ExpiresAt = f.expires
		if f.calls > 0 {
			v.ExpiresAt = farm.Now().Add(f.ttl)
		}
	}
	for _, b := range f.branches {
		v.Branches = append(v.Branches, b.view(thumbnails))
	}
	return v
}

// telemetry needs mu.
func (f *fork) telemetry() farm.ForkTelemetry {
	t := farm.ForkTelemetry{
		SnapshotMS: milliseconds(f.snapshotTime), SpeculationMS: milliseconds(f.speculationTime),
		PeakMemoryMB: int(f.pressure.peakMemory >> 20), ForkTraffic: f.scope.Traffic(),
	}
	kept := f.winner
	if f.commit != nil {
		kept, t.CommitMS = f.commit.branch, milliseconds(f.commit.took)
	} else if f.state != farm.ForkOpen {
		kept = nil
	}
	var wasted time.Duration
	for _, b := range f.branches {
		t.Steps += b.tried
		if b.pruned {
			t.Pruned++
		}
		if b != kept && !kept.descendsFrom(b) {
			t.WastedSteps, t.WastedBytes, wasted = t.WastedSteps+b.tried, t.WastedBytes+b.traffic().NetworkBytes, wasted+b.busy
		}
	}
	t.WastedMS = milliseconds(wasted)
	return t
}

// view needs mu.
func (b *branch) view(thumbnail bool) farm.Branch {
	v := farm.Branch{
		ID: b.id, Label: b.label, State: b.state, Open: b.page.driver != nil && b.life.Err() == nil, GoalReached: b.reached(),
		URL: outline.OneLine(b.seen.url, maxShownURL), Title: outline.OneLine(b.seen.title, 150), StepsDone: b.done, StepsTotal: b.total,
		Results: b.results, Failure: b.failure, Errors: b.seen.errors[:min(len(b.seen.errors), maxShownErrors)],
		Differences: b.differences, Snapshot: b.snapshot, GateReport: b.traffic(), TimeMS: milliseconds(b.busy),
	}
	v.Score, v.Reasons = b.facts().score()
	if b.source != nil {
		v.ParentID = b.source.id
	}
	if thumbnail {
		v.Thumbnail = b.thumbnail
	}
	return v
}

// traffic needs mu.
func (b *branch) traffic() (r farm.GateReport) {
	if b.gate != nil {
		r = b.gate.Report()
	}
	r.HeldBack, r.Sent = append([]farm.GatedRequest{}, r.HeldBack...), append([]farm.GatedRequest{}, r.Sent...)
	return r
}

// pictureIfIdle leaves a branch alone that is at work.
func (b *branch) pictureIfIdle(ctx context.Context) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		if b.life.Err() == nil {
			b.picture(ctx)
		}
	default:
	}
}

// picture takes a thumbnail if the branch has acted since the last. It needs
// the turn. A page that does not answer keeps its old one.
func (b *branch) picture(ctx context.Context) {
	if b.page.driver == nil || b.pictured || b.page.driver.Blocked(0) != nil {
		return
	}
	tab, err := b.page.driver.Tab(0)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, thumbnailWithin)
	defer cancel()
	// Chrome would resize the page to scale the picture itself.
	shot, err := cdp.Call(ctx, tab, cdppage.CaptureScreenshot, cdppage.CaptureScreenshotParams{
		Format: cdppage.CaptureScreenshotFormatJpeg, Quality: new(int64(70)), OptimizeForSpeed: new(true),
	})
	if err != nil {
		return
	}
	if small, err := shrink(shot.Data); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.thumbnail, b.pictured = "data:image/jpeg;base64,"+base64.StdEncoding.EncodeToString(small), true
	}
}

func shrink(picture []byte) ([]byte, error) {
	whole, err := jpeg.Decode(bytes.NewReader(picture))
	if err != nil {
		return nil, err
	}
	size := whole.Bounds().Size()
	size = size.Mul(thumbnailSide).Div(max(size.X, size.Y, thumbnailSide))
	small := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
	draw.BiLinear.Scale(small, small.Bounds(), whole, whole.Bounds(), draw.Src, nil)
	var out bytes.Buffer
	err = jpeg.Encode(&out, small, &jpeg.Options{Quality: 70})
	return out.Bytes(), err
}
