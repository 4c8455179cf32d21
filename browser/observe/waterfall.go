package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// row is a request as the waterfall shows it, with start_ms counted from origin.
func (c call) row(q *Request, origin float64) farm.NetworkRequest {
	r := farm.NetworkRequest{
		ID: "r" + strconv.Itoa(q.ID), TabID: q.TabID, Method: q.Method, URL: clip.JSON(c.text(q.URL), 500),
		Type: strings.ToLower(string(q.Type)), Status: q.Status, StartMS: farm.Round((q.Start-origin)*1000, 1),
		Bytes: q.TransferBytes, Cache: q.Cache, Error: q.Failure,
	}
	if q.Source != chrome.TypePage {
		r.Source = q.Source
	}
	if q.Response != 0 {
		r.TTFBMS = new(farm.Round((q.Response-q.Start)*1000, 1))
	}
	if q.Done() {
		r.DurationMS = new(farm.Round((q.End-q.Start)*1000, 1))
	}
	return r
}

// selects applies the call's filters. A query may name any part of the row.
func (c call) selects(q *Request) bool {
	return q.ID > c.After && c.inTab(q.TabID) && !strings.HasPrefix(q.URL, "data:") &&
		(c.Query == "" || c.matches(c.text(q.URL)) || c.matches(c.row(q, q.Start).String()))
}

// timedRequests starts a reply about the requests that the call selects.
func (c call) timedRequests(requests []Request, dropped int) farm.Observation {
	since := time.Now()
	if i := slices.IndexFunc(requests, func(q Request) bool { return c.selects(&q) }); i >= 0 {
		since = requests[i].StartedAt
	}
	reply := c.timed(c.TabID, since)
	reply.Dropped = dropped
	return reply
}

func (c call) waterfall() (result, error) {
	if c.Target != "" {
		q, err := c.request()
		if !c.Secrets {
			q = q.Redact(&c.browser.Secrets)
		}
		return pagedText(exchange(&q)), err
	}
	requests, dropped := c.network.Requests()
	var rows []farm.NetworkRequest
	// The latest navigation of each tab; under 0, that of any tab.
	navigations := map[int]*Request{}
	for i := range requests {
		q := &requests[i]
		if last := navigations[q.TabID]; last == nil || q.Navigation && last.ChromeID != q.ChromeID {
			navigations[q.TabID], navigations[0] = q, q
		}
		if c.selects(q) {
			rows = append(rows, c.row(q, navigations[q.TabID].Start))
		}
	}
	return pagedList(c.timedRequests(requests, dropped), rows, func(o *farm.Observation) *[]farm.NetworkRequest { return &o.Requests }), nil
}

// exchange prints a request and the head of its response.
func exchange(q *Request) string {
	var b strings.Builder
	head := func(first string, headers Headers) {
		fmt.Fprintln(&b, strings.TrimSpace(first))
		for _, h := range headers {
			fmt.Fprintf(&b, "%s: %s\n", h.Name, h.Value)
		}
	}
	head(q.Method+" "+q.URL, q.RequestHeaders)
	if len(q.PostData) > 0 && isText(q.PostData) {
		fmt.Fprintf(&b, "\n%s\n", q.PostData)
	}
	b.WriteString("\n")
	if q.Status == 0 {
		head(cmp.Or(q.Failure, "no response yet"), nil)
	} else {
		head(fmt.Sprint(q.Status, " ", cmp.Or(q.StatusText, http.StatusText(q.Status)), " ", q.Failure), q.ResponseHeaders)
	}
	return b.String()
}

// request finds the request that the call names by id, or else the newest that
// its query matches.
func (c call) request() (Request, error) {
	requests, dropped := c.network.Requests()
	missing := farm.Errorf(http.StatusNotFound, farm.CodeRequestNotFound, "no request matches %.100q", cmp.Or(c.Target, c.Query)).
		WithHint("Observe network_waterfall for the ids.")
	if id, err := strconv.Atoi(strings.TrimPrefix(c.Target, "r")); err == nil {
		if id > dropped && id <= dropped+len(requests) {
			return requests[id-1-dropped], nil
		}
		if id > 0 && id <= dropped {
			missing.Message = fmt.Sprintf("request r%d was dropped; the oldest that is kept is r%d", id, dropped+1)
		}
		return Request{}, missing
	}
	c.Query = cmp.Or(c.Target, c.Query)
	for _, q := range slices.Backward(requests) {
		if c.inTab(q.TabID) && (c.matches(q.URL) || c.matches(c.text(q.URL))) && q.Type != network.ResourceTypePreflight {
			return q, nil
		}
	}
	return Request{}, missing
}

func (c call) body(ctx context.Context) (result, error) {
	q, err := c.request()
	if err != nil {
		return result{}, err
	}
	unavailable := func(reason, hint string) (result, error) {
		return result{}, farm.Errorf(http.StatusConflict, farm.CodeBodyUnavailable, "r%d has no body to show: %s", q.ID, reason).WithHint("%s", hint)
	}
	switch {
	case q.RedirectURL != "":
		return unavailable("it is a redirect", "Ask for the request that followed it.")
	case !q.Done() && q.Status == 0:
		return unavailable("it is still in flight", "Ask again when it has ended.")
	case q.Failure != "" && q.Status == 0:
		return unavailable("it failed with "+q.Failure, "Observe errors for the cause.")
	case q.BodyBytes > maxBodyBytes:
		return unavailable(fmt.Sprintf("it is above %d MiB", maxBodyBytes>>20), "Download it instead.")
	}
	var body []byte
	read := func(ctx context.Context, _ *chrome.Target) (err error) {
		body, err = c.network.Body(ctx, q.ID)
		return err
	}
	c.TabID = q.TabID
	if q.TabID != 0 {
		err = c.withTab(ctx, read)
	} else {
		workerCtx, cancel := context.WithTimeout(ctx, pagePatience)
		defer cancel()
		err = read(workerCtx, nil)
	}
	switch {
	case !q.Done() && (errors.Is(err, ErrNoBody) || err == nil && len(body) == 0):
		return unavailable("it is still in flight", "Ask again when it has ended.")
	case errors.Is(err, ErrNoBody) || farm.HasCode(err, farm.CodeTabNotFound):
		return unavailable("the browser no longer holds it", "Repeat the request. Bodies go with their tab, frame or worker, and the oldest make room.")
	case err != nil:
		return result{}, err
	case isText(body) && c.Secrets:
		return pagedText(string(body)), nil
	case isText(body):
		return pagedText(redactBody(&c.browser.Secrets, &q, string(body))), nil
	}
	address, _, _ := strings.Cut(q.URL, "?")
	file, err := c.options.Files.Create("body", c.fileName(path.Base(address)), q.MimeType, func(w io.Writer) error {
		_, err := w.Write(body)
		return err
	})
	return single(farm.Observation{Artifact: &file}), err
}

// fileName marks the name of a file that is asked for with secrets.
func (c call) fileName(name string) string {
	if c.Secrets {
		return farm.SecretsPrefix + name
	}
	return name
}

func (c call) har(ctx context.Context) (result, error) {
	requests, dropped := c.network.Requests()
	reply := c.timedRequests(requests, dropped)
	options := HAROptions{Keep: c.selects, Bodies: c.Bodies, Secrets: c.Secrets}
	options.Comment = fmt.Sprintf("Conditions at export: %s. Fidelity: %s.", reply.Conditions, reply.Fidelity.Status)
	file, err := c.options.Files.Create("har", c.fileName("session.har"), "application/json", func(w io.Writer) (err error) {
		reply.Total, err = c.network.WriteHAR(ctx, w, options)
		return err
	})
	reply.Artifact = &file
	return single(reply), err
}
