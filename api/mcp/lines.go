package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"slowlane/farm"
	"slowlane/internal/jsonsize"
	"slowlane/internal/plaintext"
)

// lines stands between stdio and the SDK, which would end the process, and so its sessions, on one bad
// line. It answers such a line itself, and passes on the rest.
type lines struct {
	in   *bufio.Reader
	next bytes.Reader // what is left of the last good line

	writing sync.Mutex
	out     io.Writer
}

func (l *lines) Close() error { return nil }

func (l *lines) Write(message []byte) (int, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.out.Write(message)
}

func (l *lines) Read(p []byte) (int, error) {
	for l.next.Len() == 0 {
		line, tooLong, err := l.readLine()
		if err != nil {
			return 0, err
		}
		line = bytes.TrimSpace(plaintext.Decode(line))
		switch {
		case tooLong:
			l.refuse(jsonrpc.CodeInvalidRequest, fmt.Sprintf("the line is over %d MiB", maxRequest>>20))
		case len(line) == 0:
		case jsonsize.Values(line, farm.MaxValues) > farm.MaxValues:
			l.refuse(jsonrpc.CodeInvalidRequest, farm.ErrTooManyValues.Message)
		case !json.Valid(line):
			l.refuse(jsonrpc.CodeParseError, "the line is not JSON; send each message on one line")
		case !isMessage(line):
			l.refuse(jsonrpc.CodeInvalidRequest, "the line is not one JSON-RPC 2.0 message")
		default:
			l.next.Reset(append(line, '\n'))
		}
	}
	return l.next.Read(p)
}

// readLine reads to the end of a line, and keeps none that is too long.
func (l *lines) readLine() (line []byte, tooLong bool, err error) {
	for more := true; more; {
		var part []byte
		if part, more, err = l.in.ReadLine(); err != nil {
			return nil, false, err
		}
		if tooLong = tooLong || len(line)+len(part) >= maxRequest; !tooLong {
			line = append(line, part...)
		}
	}
	return line, tooLong, nil
}

func isMessage(line []byte) bool {
	_, err := jsonrpc.DecodeMessage(line)
	return err == nil
}

func (l *lines) refuse(code int, message string) {
	_, _ = fmt.Fprintf(l, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, message) // the SDK notices a stdout that has closed
}
