// Package coding unpacks and packs bodies by their Content-Encoding.
package coding

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// MaxBytes bounds one body, unpacked.
const MaxBytes = 32 << 20

// ErrTooLarge is a body above MaxBytes.
var ErrTooLarge = fmt.Errorf("its body is over %d MiB", MaxBytes>>20)

// Coding is a Content-Encoding at one level of effort.
type Coding struct {
	reader func(io.Reader) (io.ReadCloser, error)
	writer func(w io.Writer, level int) (io.WriteCloser, error) // nil for none
	// levels are those that servers use, from the fastest.
	levels []int
	level  int
}

var identity = Coding{reader: func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(r), nil }}

// Each starts at the level that servers use for what they pack as they send it.
var codings = map[string]Coding{
	"": identity, "identity": identity,
	"gzip": {
		func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
		func(w io.Writer, level int) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, level) }, []int{1, 2, 4, 6, 9}, 6,
	},
	"deflate": {zlib.NewReader, func(w io.Writer, level int) (io.WriteCloser, error) { return zlib.NewWriterLevel(w, level) }, []int{1, 2, 4, 6, 9}, 6},
	"br": {
		func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(brotli.NewReader(r)), nil },
		func(w io.Writer, level int) (io.WriteCloser, error) { return brotli.NewWriterLevel(w, level), nil }, []int{1, 4, 5, 9, 11}, 5,
	},
	"zstd": {
		func(r io.Reader) (io.ReadCloser, error) {
			d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxBytes))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		},
		func(w io.Writer, level int) (io.WriteCloser, error) {
			return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)))
		}, []int{1, 3, 7, 11}, 3,
	},
}

// Named returns the coding of a Content-Encoding header.
func Named(header string) (Coding, error) {
	c, known := codings[strings.ToLower(strings.TrimSpace(header))]
	if !known {
		return c, fmt.Errorf("its encoding is %.40q", header)
	}
	return c, nil
}

// Reader unpacks as it is read.
func (c Coding) Reader(packed io.Reader) (io.ReadCloser, error) { return c.reader(packed) }

// Unpack returns a body's content. With an error, it returns as much as came before that.
func (c Coding) Unpack(packed []byte) ([]byte, error) {
	if c.writer == nil || len(packed) == 0 {
		return packed, nil
	}
	r, err := c.reader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if len(text) > MaxBytes {
		text, err = nil, ErrTooLarge
	}
	return text, errors.Join(err, r.Close())
}

// Pack reverses Unpack.
func (c Coding) Pack(text []byte) []byte {
	if c.writer == nil || len(text) == 0 {
		return text
	}
	// The levels are valid, and a buffer takes all.
	var packed bytes.Buffer
	w, _ := c.writer(&packed, c.level)
	_, _ = w.Write(text)
	_ = w.Close()
	return packed.Bytes()
}

// maxSlowBytes bounds what is packed above level 9, which takes seconds for each megabyte.
const maxSlowBytes = 2 << 20

// Fit finds the level at which text packs nearest to size bytes, as its server packed it, and packs it so.
func (c Coding) Fit(text []byte, size int) (best Coding, packed []byte) {
	if size <= 0 || c.writer == nil {
		return c, c.Pack(text)
	}
	miss := func(b []byte) int { return max(len(b)-size, size-len(b)) }
	for _, c.level = range c.levels {
		if c.level > 9 && len(text) > maxSlowBytes {
			break
		}
		tried := c.Pack(text)
		if packed == nil || miss(tried) <= miss(packed) {
			best, packed = c, tried
		}
		if len(tried) <= size+size/200 {
			break
		}
	}
	return best, packed
}
