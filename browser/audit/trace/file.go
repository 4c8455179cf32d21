package trace

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
)

// File joins traces of one browser into one file that DevTools opens.
type File struct {
	out    *bufio.Writer // keeps its first error for Flush
	events int
	begun  bool
}

// NewFile begins one. Close completes it.
func NewFile(w io.Writer) *File {
	f := &File{out: bufio.NewWriterSize(w, 64<<10)}
	_, _ = f.out.WriteString(`{"traceEvents":[`)
	return f
}

func (f *File) add(event []byte) {
	if bytes.Contains(event, []byte(`"name":"TracingStartedInBrowser"`)) {
		if f.begun { // DevTools would take it for the start of all.
			return
		}
		f.begun = true
	}
	f.events++
	if f.events > 1 {
		_ = f.out.WriteByte(',')
	}
	_ = f.out.WriteByte('\n')
	_, _ = f.out.Write(event)
}

// Close writes the file's end.
func (f *File) Close() error {
	_, _ = f.out.WriteString("\n]}\n")
	if err := f.out.Flush(); err != nil {
		return fmt.Errorf("saving the trace: %w", err)
	}
	return nil
}
