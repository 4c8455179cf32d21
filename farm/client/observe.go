package client

import (
	"context"
	"net/http"
	"net/url"

	"slowlane/farm"
)

// Observe reads one page of an observation, such as "snapshot" or "logs".
func (c *Client) Observe(ctx context.Context, id, what string, options farm.ObserveOptions) (farm.Observation, error) {
	asJSON := &Client{c.base, &http.Client{Transport: acceptJSON{c.http.Transport}}}
	return call[farm.Observation](ctx, asJSON, http.MethodGet, sessionPath(id)+"/observe/"+url.PathEscape(what), options)
}

// acceptJSON asks for a screenshot as JSON and not as the bare image.
type acceptJSON struct{ http.RoundTripper }

func (a acceptJSON) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept", "application/json")
	return a.RoundTripper.RoundTrip(r)
}
