package audit

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	cdpio "github.com/chromedp/cdproto/io"
	cdptracing "github.com/chromedp/cdproto/tracing"

	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/farm"
)

const (
	// traceBufferKB is Chrome's buffer for a trace, which takes about a third of its size as JSON.
	traceBufferKB = 80 << 10
	traceChunk    = 1 << 20
)

// ErrTraceIncomplete means that a new renderer painted the page before it began to trace, which can
// happen on a starved machine. Another run usually works.
var ErrTraceIncomplete = farm.Errorf(http.StatusServiceUnavailable, farm.CodeTraceIncomplete, "Chrome's trace missed the start of the load").
	WithHint("Try again when the worker is less busy.")

// tracing is a trace that Chrome is recording of one tab.
type tracing struct {
	tab      *chrome.Target
	complete chan cdptracing.EventTracingComplete
	stopped  bool
	file     *cdptracing.EventTracingComplete
}

func startTrace(ctx context.Context, tab *chrome.Target, categories []string) (*tracing, error) {
	t := &tracing{tab: tab, complete: make(chan cdptracing.EventTracingComplete, 1)}
	chrome.On(tab.Session, cdptracing.TracingComplete, func(f cdptracing.EventTracingComplete) {
		select {
		case t.complete <- f:
		default:
		}
	})
	err := chrome.Do(ctx, tab, cdptracing.Start, cdptracing.StartParams{
		TransferMode: cdptracing.StartTransferModeReturnAsStream,
		TraceConfig: &cdptracing.TraceConfig{
			RecordMode:          cdptracing.TraceConfigRecordModeRecordUntilFull,
			TraceBufferSizeInKb: traceBufferKB,
			IncludedCategories:  categories,
			ExcludedCategories:  []string{"*"},
		},
	})
	if err != nil && strings.Contains(err.Error(), "already been started") {
		return nil, farm.Errorf(http.StatusConflict, farm.CodeTraceBusy, "another client is recording a trace of this browser").
			WithHint("Stop that trace, or audit the URL on a lease of its own.")
	}
	return t, err
}

func (t *tracing) readWork(ctx context.Context, o trace.Options) (*trace.Work, error) {
	if err := t.finish(ctx); err != nil {
		return nil, err
	}
	work, err := trace.ReadWork(t.reader(ctx), o)
	if errors.Is(err, trace.ErrNoPage) {
		return nil, ErrTraceIncomplete
	} else if err != nil {
		return nil, err
	}
	work.Truncated = work.Truncated || t.file.DataLossOccurred
	return work, nil
}

func (t *tracing) stop() {
	if !t.stopped {
		t.stopped = true
		t.tab.Send(cdptracing.CommandEnd, nil)
	}
}

// finish ends the trace and waits until Chrome has it ready.
func (t *tracing) finish(ctx context.Context) error {
	t.stop()
	if t.file != nil {
		return nil
	}
	select {
	case f := <-t.complete:
		t.file = &f
		return nil
	case <-t.tab.Done():
		return chrome.ErrDetached
	case <-ctx.Done():
		return fmt.Errorf("waiting for the trace: %w", context.Cause(ctx))
	}
}

func (t *tracing) read(ctx context.Context, o trace.Options) (*trace.Page, error) {
	if err := t.finish(ctx); err != nil {
		return nil, err
	}
	page, err := trace.Read(t.reader(ctx), o)
	if errors.Is(err, trace.ErrNoNavigation) {
		return nil, ErrTraceIncomplete
	} else if err != nil {
		return nil, err
	}
	page.Truncated = page.Truncated || t.file.DataLossOccurred
	return page, nil
}

// reader streams a finished trace.
func (t *tracing) reader(ctx context.Context) io.Reader {
	var rest []byte
	var ended bool
	return readerFunc(func(p []byte) (n int, err error) {
		for len(rest) == 0 && err == nil {
			if ended {
				return 0, io.EOF
			}
			rest, ended, err = t.chunk(ctx)
		}
		n = copy(p, rest)
		rest = rest[n:]
		return n, err
	})
}

func (t *tracing) chunk(ctx context.Context) (data []byte, last bool, err error) {
	// cdproto's result decodes twice, and refuses a chunk that ends inside a character.
	var reply struct {
		Data   string `json:"data"`
		Base64 bool   `json:"base64Encoded"`
		EOF    bool   `json:"eof"`
	}
	err = chrome.CallInto(ctx, t.tab, cdpio.Read, cdpio.ReadParams{Handle: t.file.Stream, Size: traceChunk}, &reply)
	if reply.Base64 {
		data, err = base64.StdEncoding.DecodeString(reply.Data)
		return data, reply.EOF, err
	}
	return []byte(reply.Data), reply.EOF, err
}

// close frees Chrome's copy of the trace. It waits for a trace that was not read, since Chrome records
// only one at a time.
func (t *tracing) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if t.finish(ctx) == nil {
		chrome.Send(t.tab, cdpio.Close, cdpio.CloseParams{Handle: t.file.Stream})
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
