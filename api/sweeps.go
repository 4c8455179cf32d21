package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"time"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/farm/sweep/runner"
)

// eventsAliveEvery keeps a balancer from cutting a quiet stream.
const eventsAliveEvery = 15 * time.Second

type startSweepQuery struct {
	DryRun bool `json:"dry_run,omitempty"`
}

type reportQuery struct {
	Format string `json:"format,omitempty" doc:"json (the default), html, csv, junit, markdown, text, summary or fragment"`
}

type compareQuery struct {
	Base string `json:"base,omitempty" doc:"The id of the earlier sweep; without it, the variants of this one are compared"`
	reportQuery
	results.CompareOptions
}

func (s *Server) sweepRoutes() {
	const all, one = "/v1/sweeps", "/v1/sweeps/{id}"
	sweeps := s.farm.Sweeps
	rawRoute(s, operation{
		Method: http.MethodPost, Path: all, ID: "startSweep", Summary: "Start a sweep from a plan in JSON or YAML; 200 for a dry run",
		Statuses: []int{http.StatusAccepted, http.StatusOK}, Idempotent: true,
	}, reflect.TypeFor[sweep.Plan](), reflect.TypeFor[sweep.Sweep](), func(c echo.Context) error { return startSweep(c, sweeps) })
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listSweeps", Summary: "List sweeps, newest first"},
		func(c echo.Context, req farm.PageRequest) (sweep.SweepList, error) {
			return sweeps.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: one, ID: "getSweep", Summary: "Read a sweep's progress"},
		func(c echo.Context, query sweep.Query) (sweep.Sweep, error) {
			return sweeps.Get(c.Request().Context(), c.Param("id"), query)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "cancelSweep", Summary: "Cancel a sweep; its runs so far stay, unless it is purged"},
		func(c echo.Context, req sweep.CancelRequest) (sweep.Sweep, error) {
			return sweeps.Cancel(c.Request().Context(), c.Param("id"), req)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one + "/events", ID: "followSweep", Summary: "Server-sent events: progress with each change, and at last end"},
		reflect.TypeFor[none](), nil, func(c echo.Context) error { return sweepEvents(c, sweeps) })

	rawRoute(s, operation{Method: http.MethodGet, Path: one + "/report", ID: "getSweepReport", Summary: "A sweep's runs so far, with statistics and budgets"},
		reflect.TypeFor[reportQuery](), reflect.TypeFor[results.Results](), func(c echo.Context) error {
			var query reportQuery
			format, err := query.decode(c, &query)
			if err != nil {
				return err
			}
			r, err := sweeps.Results(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			return writeReport(c, format, func(w io.Writer) error { return format.Write(w, r) })
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one + "/compare", ID: "compareSweeps", Summary: "What has changed since an earlier sweep"},
		reflect.TypeFor[compareQuery](), reflect.TypeFor[results.Comparison](), func(c echo.Context) error {
			var query compareQuery
			format, err := query.decode(c, &query)
			if err != nil {
				return err
			}
			comparison, err := sweeps.Compare(c.Request().Context(), query.Base, c.Param("id"), query.CompareOptions)
			if err != nil {
				return err
			}
			return writeReport(c, format, func(w io.Writer) error { return format.WriteComparison(w, comparison) })
		})
}

func startSweep(c echo.Context, sweeps *runner.Sweeper) error {
	var query startSweepQuery
	if err := farm.DecodeQuery(c.QueryParams(), &query); err != nil {
		return farm.AsError(err).WithHint("This call takes its plan in the body.")
	}
	body, err := readBody(c, sweep.MaxPlanBytes)
	if err != nil {
		return err
	}
	plan, lines, err := sweep.ParsePlan(body)
	if err != nil {
		return err
	}
	plan.DryRun = plan.DryRun || query.DryRun
	started, err := sweeps.Start(c.Request().Context(), plan, idempotencyKey(c))
	if err != nil {
		return lines.Locate(err)
	}
	if plan.DryRun {
		return writeJSON(c, http.StatusOK, started)
	}
	c.Response().Header().Set("Location", "/v1/sweeps/"+started.ID)
	return writeJSON(c, http.StatusAccepted, started)
}

// decode reads the request's query into whole, of which q is a part, and returns the format that it names.
func (q *reportQuery) decode(c echo.Context, whole any) (sweepreport.Format, error) {
	if err := farm.DecodeQuery(c.QueryParams(), whole); err != nil {
		return sweepreport.Format{}, err
	}
	return sweepreport.Lookup(cmp.Or(q.Format, "json"))
}

func writeReport(c echo.Context, format sweepreport.Format, write func(io.Writer) error) error {
	header := c.Response().Header()
	header.Set("Content-Type", format.ContentType)
	header.Set("Cache-Control", "no-store")
	// A report quotes pages, so it is kept out of the farm's origin.
	header.Set("Content-Security-Policy", "sandbox allow-popups allow-popups-to-escape-sandbox")
	out := bufio.NewWriterSize(c.Response(), 64<<10)
	if err := write(out); err != nil {
		return err
	}
	return out.Flush()
}

// sweepEvents sends the whole state in each event, so a client that connects again has missed nothing.
func sweepEvents(c echo.Context, sweeps *runner.Sweeper) error {
	if err := farm.DecodeQuery(c.QueryParams(), &none{}); err != nil {
		return err
	}
	w := c.Response()
	send := func(event string, v any) bool {
		data, _ := json.Marshal(v) // plain data
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no")
		_, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		w.Flush()
		return err == nil
	}
	var told [5]any
	var toldAt time.Time
	err := sweeps.Follow(c.Request().Context(), c.Param("id"), func(now sweep.Sweep) bool {
		news := [5]any{now.State, now.Progress.Done, now.Running, now.RetriedContended, now.RetriedLost}
		switch {
		case now.Ended():
			return send("end", now)
		case news == told && time.Since(toldAt) < eventsAliveEvery:
			return true
		}
		told, toldAt = news, time.Now()
		return send("progress", now)
	})
	if err != nil && w.Committed {
		send("error", farm.AsError(err))
		return nil
	}
	return err
}
