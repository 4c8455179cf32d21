package sourcemap

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"slowlane/internal/plaintext"
)

const (
	// fetchWithin bounds getting one script with its map.
	fetchWithin = 15 * time.Second
	// What a Resolver remembers, beside the last script.
	keptBytes   = 48 << 20
	keptScripts = 200
)

// Served is a script as its page got it.
type Served struct {
	// ID tells it from an earlier script at the same address.
	ID  int
	URL string
	// MapHeader is the value of its SourceMap header.
	MapHeader string
	// Body fails if the browser no longer has it.
	Body func(context.Context) ([]byte, error)
}

// Resolver finds the maps of a page's scripts. It may be used concurrently.
type Resolver struct {
	// find looks among the page's requests for the script that V8 knows by an address.
	find func(address string) (Served, bool)
	// client fetches as the page would. Without one, only inline and supplied maps are found.
	client *http.Client

	turn     chan struct{} // guards the rest, and keeps one map in the making at a time
	supplied Supplied
	kept     []remembered
}

type remembered struct {
	id     int
	script *Script
}

// NewResolver returns one that has no supplied maps.
func NewResolver(find func(address string) (Served, bool), client *http.Client) *Resolver {
	return &Resolver{find: find, client: client, turn: make(chan struct{}, 1)}
}

// Supply replaces the maps that take the place of the site's.
func (r *Resolver) Supply(maps Supplied) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.supplied, r.kept = maps, nil
}

const (
	noMap     = "has no source map"
	outOfTime = "was left without its source map, for lack of time"
)

// Script returns the script at an address. What goes wrong is in its Missing.
func (r *Resolver) Script(ctx context.Context, address string) *Script {
	served, found := r.find(address)
	if !found { // It is inline, or was made by another script.
		return &Script{URL: address, Missing: noMap}
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return &Script{URL: served.URL, Missing: outOfTime}
	}
	if i := slices.IndexFunc(r.kept, func(k remembered) bool { return k.id == served.ID && k.script.URL == served.URL }); i >= 0 {
		return r.kept[i].script
	}
	limited, cancel := context.WithTimeout(ctx, fetchWithin)
	defer cancel()
	script := r.load(limited, served)
	if ctx.Err() != nil && !script.HasMap() {
		return &Script{URL: served.URL, Missing: outOfTime}
	}
	r.remember(remembered{served.ID, script})
	return script
}

func (r *Resolver) remember(last remembered) {
	room := keptBytes
	for i, k := range slices.Backward(r.kept) {
		room -= k.script.size()
		if room < 0 || len(r.kept)-i > keptScripts {
			r.kept = slices.Delete(r.kept, 0, i+1)
			break
		}
	}
	r.kept = append(r.kept, last)
}

func (r *Resolver) load(ctx context.Context, served Served) *Script {
	without := func(format string, args ...any) *Script {
		return &Script{URL: served.URL, Missing: fmt.Sprintf(format, args...)}
	}
	code, err := served.Body(ctx)
	if err != nil || len(code) == 0 { // Chrome may answer so for a script from its cache.
		if code, err = r.fetch(ctx, served.URL); err != nil {
			return without("could not be read again: %.200v", err)
		}
	}
	code = plaintext.Decode(code)
	reference := cmp.Or(served.MapHeader, mapComment(code))
	address, data, err := r.readMap(ctx, served.URL, reference)
	if err != nil {
		return without("has a source map that could not be had: %.200v", err)
	} else if data == nil {
		return without(noMap)
	}
	m, err := Parse(data, address)
	if err != nil {
		return without("has a source map that cannot be read: %v", err)
	}
	return NewScript(served.URL, code, m)
}

var comment = regexp.MustCompile(`^\s*/[/*][#@]\s*sourceMappingURL=([^\s*]+)`)

// mapComment finds the reference among the comments that end a script.
func mapComment(code []byte) string {
	for range 5 {
		code = bytes.TrimSpace(code)
		start := bytes.LastIndexByte(code, '\n') + 1
		line := code[start:]
		if at := bytes.LastIndex(line, []byte("//# sourceMappingURL=")); at > 0 && !bytes.ContainsAny(line[at:], "\"'`\\") {
			line = line[at:] // It follows the code on its line.
		}
		if m := comment.FindSubmatchIndex(line[:min(len(line), 100)]); m != nil {
			reference, _, _ := bytes.Cut(line[m[2]:], []byte(" "))
			return string(bytes.TrimSuffix(reference, []byte("*/")))
		}
		code = code[:start]
	}
	return ""
}

// readMap gets the map that a script refers to, or was supplied with. data is nil if there is none.
func (r *Resolver) readMap(ctx context.Context, script, reference string) (address string, data []byte, err error) {
	if inline, ok := strings.CutPrefix(reference, "data:"); ok {
		kind, content, _ := strings.Cut(inline, ",")
		if strings.HasSuffix(kind, ";base64") {
			data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(content, "="))
			return script, data, err
		}
		content, err = url.PathUnescape(content)
		return script, []byte(content), err
	}
	base, err := url.Parse(script)
	if err != nil {
		return "", nil, err
	}
	target, err := base.Parse(reference)
	if err != nil {
		return "", nil, errors.New("its address is malformed")
	}
	if open := r.supplied.mapOf(base.Path, target.Path); open != nil {
		file, err := open()
		if err != nil {
			return "", nil, err
		}
		defer file.Close()
		data, err = readBounded(file)
		return target.String(), data, err
	}
	if reference != "" {
		data, err = r.fetch(ctx, target.String())
	}
	return target.String(), data, err
}

var errTooLarge = fmt.Errorf("it is over %d MiB", MaxBytes>>20)

func (r *Resolver) fetch(ctx context.Context, address string) ([]byte, error) {
	if r.client == nil {
		return nil, errors.ErrUnsupported
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := r.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("HTTP %d", resp.StatusCode)
	case resp.ContentLength > MaxBytes:
		return nil, errTooLarge
	}
	return readBounded(resp.Body)
}

func readBounded(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	return data, err
}
