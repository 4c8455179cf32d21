package s3

import (
	"errors"
	"io"
)

// reader reads an object from any offset. Unlike the client's own, it seeks as a file does, at and past the
// end too, and a seek costs no request.
type reader struct {
	size  int64
	fetch func(offset int64) (io.ReadCloser, error)

	offset int64
	body   io.ReadCloser // stands at offset; nil until the next Read
}

func (r *reader) Read(p []byte) (n int, err error) {
	if r.offset >= r.size {
		return 0, io.EOF
	}
	if r.body == nil {
		if r.body, err = r.fetch(r.offset); err != nil {
			r.body = nil
			return 0, err
		}
	}
	n, err = r.body.Read(p)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) && r.offset < r.size {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.offset
	case io.SeekEnd:
		offset += r.size
	}
	if offset < 0 {
		return r.offset, errors.New("seek before the start of an artifact")
	}
	if offset != r.offset {
		r.offset = offset
		return offset, r.Close()
	}
	return offset, nil
}

func (r *reader) Close() error {
	body := r.body
	r.body = nil
	if body == nil {
		return nil
	}
	return body.Close()
}
