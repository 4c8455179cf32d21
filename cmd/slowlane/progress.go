package main

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"slowlane/farm"
	"slowlane/farm/report/auditreport"
)

// showProgress draws a bar on a terminal, which stop erases, and anywhere else writes a line for each change.
func showProgress(w io.Writer) (show func(farm.Progress), stop func()) {
	describe := func(p farm.Progress) string {
		if p.Total > 1 {
			p.Message = fmt.Sprintf("%d/%d %s", p.Done, p.Total, p.Message)
		}
		return auditreport.Plain(p.Message)
	}
	if !isTerminal(w) {
		return func(p farm.Progress) { fmt.Fprintln(w, describe(p)) }, func() {}
	}
	var text atomic.Pointer[string]
	text.Store(new("starting"))
	bars := mpb.New(mpb.WithOutput(w), mpb.WithWidth(22))
	bar := bars.AddBar(0, mpb.AppendDecorators(
		decor.Elapsed(decor.ET_STYLE_GO), decor.Any(func(decor.Statistics) string { return "  " + *text.Load() })))
	return func(p farm.Progress) {
			text.Store(new(describe(p)))
			bar.SetTotal(int64(max(p.Total, 1)), false)
			bar.SetCurrent(int64(p.Done))
		}, func() {
			bar.Abort(true)
			bars.Wait()
		}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
