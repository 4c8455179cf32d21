// Package client calls a Slowlane farm's REST API. It and the types that it
// exposes, from packages farm and emulation, are the module's only Go API.
//
// A refusal is a *farm.Error, whose Code is stable.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"slowlane/farm"
)

// Client calls one farm. It is safe for concurrent use.
type Client struct {
	base string
	http *http.Client
}

// New returns a client for the farm at baseURL. token may be "".
func New(baseURL, token string) (*Client, error) { return NewWithTransport(baseURL, token, nil) }

// NewWithTransport is New with a transport of your own, such as one that trusts a
// private certificate authority. Nil is http.DefaultTransport.
func NewWithTransport(baseURL, token string, transport http.RoundTripper) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || farm.CheckURL(baseURL) != nil || u.User != nil || u.RawQuery != "" {
		return nil, farm.Invalid("the farm's address must be an http(s) URL with no password or query").
			WithHint("Write it as http://127.0.0.1:7700, and give the token apart.")
	}
	return &Client{strings.TrimSuffix(baseURL, "/"), &http.Client{Transport: bearer{u.Host, token, transport}}}, nil
}

// bearer sends the token to the farm, and nowhere that the farm redirects to.
type bearer struct {
	host, token string
	transport   http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.token != "" && r.URL.Host == b.host {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	return cmp.Or(b.transport, http.DefaultTransport).RoundTrip(r)
}

// URL is the farm's address, without a last slash.
func (c *Client) URL() string { return c.base }

// HTTP is an HTTP client that sends the farm's token.
func (c *Client) HTTP() *http.Client { return c.http }

type keyKey struct{}

// WithIdempotencyKey makes a creating call under ctx safe to repeat.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, keyKey{}, key)
}

// send makes a request. Unless it fails, the caller closes the body.
func (c *Client) send(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	if key, ok := ctx.Value(keyKey{}).(string); ok {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := c.http.Do(req)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, farm.Errorf(http.StatusBadGateway, farm.CodeFarmUntrusted, "the certificate of %s is refused: %v", c.base, e.Err).
			WithHint("Name its authority with --tls-ca, and call the farm by a name that the certificate holds.")
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return nil, farm.Errorf(http.StatusBadGateway, farm.CodeFarmUnreachable, "no farm answers at %s: %v", c.base, e.Err).
			WithHint("Start one with slowlane up, or set SLOWLANE_URL.")
	}
	if resp.StatusCode >= http.StatusBadRequest {
		defer resp.Body.Close()
		return nil, farm.ReadError(resp)
	}
	return resp, nil
}

// call sends in, as the query of a GET or DELETE and else as JSON, and decodes the reply.
func call[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	data, err := json.Marshal(in)
	if err != nil {
		return out, farm.Invalid("the request cannot be written as JSON: %v", err).WithHint("Use finite numbers.")
	}
	var resp *http.Response
	if method == http.MethodGet || method == http.MethodDelete {
		query, _ := farm.EncodeQuery(in) // it has been written as JSON
		resp, err = c.send(ctx, method, path+query, "", nil)
	} else {
		resp, err = c.send(ctx, method, path, "application/json", bytes.NewReader(data))
	}
	if err != nil {
		return out, err
	}
	return readReply[Out](c, resp)
}

// postFile is call for a route that takes a file, and its fields in the query.
func postFile[Out any](ctx context.Context, c *Client, path string, fields any, contentType string, content io.Reader) (out Out, err error) {
	query, err := farm.EncodeQuery(fields)
	if err != nil {
		return out, err
	}
	resp, err := c.send(ctx, http.MethodPost, path+query, contentType, content)
	if err != nil {
		return out, err
	}
	return readReply[Out](c, resp)
}

func (c *Client) getFile(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := c.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// readReply decodes and closes a response's body.
func readReply[Out any](c *Client, resp *http.Response) (out Out, err error) {
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&out)
	if _, broke := errors.AsType[*net.OpError](err); broke || errors.Is(err, io.ErrUnexpectedEOF) {
		return out, farm.Errorf(http.StatusBadGateway, farm.CodeFarmUnreachable, "the reply of %s broke off: %v", c.base, err).
			WithHint("The call may have taken effect. One with an idempotency key is safe to send again.")
	} else if err != nil {
		return out, fmt.Errorf("reading the reply of %s: %w", c.base, err)
	}
	return out, nil
}

// Health reads the farm's workers, queue and sessions.
func (c *Client) Health(ctx context.Context) (farm.Health, error) {
	return call[farm.Health](ctx, c, http.MethodGet, "/v1/health", nil)
}

// Presets reads the names that conditions may use.
func (c *Client) Presets(ctx context.Context) (farm.Presets, error) {
	return call[farm.Presets](ctx, c, http.MethodGet, "/v1/presets", nil)
}
