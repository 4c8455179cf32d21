package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"slowlane/farm"
)

// MaxMessage bounds a call to an agent, and its reply.
const MaxMessage = 96 << 20

// Ref is how to reach one lease agent.
type Ref struct {
	ID     string `json:"id"`
	Addr   string `json:"addr"`
	Secret string `json:"secret"`
	// Protocol is the agent's. It is 0 until that is known.
	Protocol int `json:"protocol,omitempty"`
	// NodeIndex is the benchmark index of its node in a cluster. Elsewhere the worker's holds.
	NodeIndex float64 `json:"node_index,omitempty"`
}

// ErrUnreachable wraps a call that got no answer from its agent.
var ErrUnreachable = errors.New("the lease agent does not answer")

// httpClient ignores HTTP_PROXY: agents are always near.
var httpClient = &http.Client{Transport: &http.Transport{
	DialContext:     (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
	IdleConnTimeout: 30 * time.Second, MaxIdleConns: 256, DisableCompression: true,
}}

// send makes a request of the agent. A refusal comes back as *Error; otherwise
// the caller closes the body.
func (a Ref) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	if !a.understands(path) {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeAgentIncompatible,
			"this session's lease agent speaks protocol %d, and this server (%s) %d to %d", a.Protocol, farm.Version, OldestProtocol, Protocol).
			WithHint("Run one release on the API, the workers and the browser image, and open a new session.")
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+a.Addr+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("Authorization", "Bearer "+a.Secret)
	resp, err := httpClient.Do(req)
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err
		}
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%w: another has its address", ErrUnreachable)
	}
	return nil, farm.ReadError(resp)
}

// CheckTakesSites refuses an agent that would ignore outages and farm.SiteOptions.
func (a Ref) CheckTakesSites() error {
	if a.Protocol < SiteProtocol {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeAgentIncompatible, "this session began before the farm was upgraded, and cannot do that").
			WithHint("Open a new session.")
	}
	return nil
}

// understands reports whether this release may call path. An agent of any version can be watched and ended.
func (a Ref) understands(path string) bool {
	if path == Check.Path() || path == End.Path() {
		return true
	}
	if slices.Contains([]string{Rules.Path(), SetRules.Path(), Profile.Path(), SupplyMaps.Path()}, path) {
		return a.CheckTakesSites() == nil && a.Protocol <= Protocol
	}
	return a.Protocol >= OldestProtocol && a.Protocol <= Protocol
}

// Call posts in to an agent, and decodes its reply.
func (r Route[In, Out]) Call(ctx context.Context, to Ref, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	resp, err := to.send(ctx, http.MethodPost, r.Path(), nil, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, MaxMessage))
	if err != nil {
		return out, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	err = json.Unmarshal(data, &out)
	return out, err
}

// Dial makes the WebSocket handshake with the given Sec-WebSocket-Key. The response's body is the
// connection, which the caller closes.
func (s Socket[Options]) Dial(ctx context.Context, to Ref, options Options, key string) (*http.Response, error) {
	query, err := farm.EncodeQuery(options)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {key}}
	return to.send(ctx, http.MethodGet, string(s)+query, header, nil)
}

// FilePath is where one of a lease's files is read with GET, and removed with DELETE.
func FilePath(id string) string { return Files.Path() + "/" + id }

// OpenFile reads a file that waits in the lease. The caller closes it.
func (a Ref) OpenFile(ctx context.Context, id string) (io.ReadCloser, error) {
	resp, err := a.send(ctx, http.MethodGet, FilePath(id), nil, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// RemoveFile tells the lease that a file is stored elsewhere now.
func (a Ref) RemoveFile(ctx context.Context, id string) error {
	resp, err := a.send(ctx, http.MethodDelete, FilePath(id), nil, nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
