package api

import (
	"cmp"
	"encoding/csv"
	"net/http"
	"reflect"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/report/monitorreport"
)

type historyQuery struct {
	monitor.HistoryQuery
	Format string `json:"format,omitempty" doc:"json (the default), or csv: every point, newest first, with a row for each metric of each cell"`
}

func (s *Server) monitorRoutes() {
	const all, one = "/v1/monitors", "/v1/monitors/{id}"
	monitors := s.farm.Monitors
	s.monitorRoute(operation{
		Method: http.MethodPost, Path: all, ID: "createMonitor", Summary: "Run a sweep's plan on a schedule, and alert when its pages change",
		Statuses: []int{http.StatusCreated}, Idempotent: true,
	}, func(c echo.Context, req monitor.Request) (monitor.Monitor, error) {
		m, err := monitors.Create(c.Request().Context(), req, idempotencyKey(c))
		if err == nil {
			c.Response().Header().Set("Location", all+"/"+m.ID)
		}
		return m, err
	})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listMonitors", Summary: "List monitors, newest first"},
		func(c echo.Context, req farm.PageRequest) (monitor.MonitorList, error) {
			return monitors.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: one, ID: "getMonitor", Summary: "Read a monitor"},
		func(c echo.Context, _ none) (monitor.Monitor, error) {
			return monitors.Get(c.Request().Context(), c.Param("id"))
		})
	s.monitorRoute(operation{Method: http.MethodPatch, Path: one, ID: "changeMonitor", Summary: "Change, pause or resume a monitor"},
		func(c echo.Context, req monitor.Request) (monitor.Monitor, error) {
			return monitors.Change(c.Request().Context(), c.Param("id"), req)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteMonitor", Summary: "Delete a monitor and its history"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, monitors.Delete(c.Request().Context(), c.Param("id"))
		})
	route(s, operation{
		Method: http.MethodPost, Path: one + "/run", ID: "runMonitor", Summary: "Run a monitor now, as after a deploy", Statuses: []int{http.StatusAccepted}, Idempotent: true,
	}, func(c echo.Context, req monitor.RunRequest) (monitor.Run, error) {
		return monitors.Run(c.Request().Context(), c.Param("id"), req, idempotencyKey(c))
	})
	rawRoute(s, operation{Method: http.MethodGet, Path: one + "/history", ID: "getMonitorHistory", Summary: "A monitor's points, and the changes that were found"},
		reflect.TypeFor[historyQuery](), reflect.TypeFor[monitor.History](), s.monitorHistory)
}

// monitorRoute is route for a request with a plan, which is read as that of a sweep is.
func (s *Server) monitorRoute(op operation, handle func(echo.Context, monitor.Request) (monitor.Monitor, error)) {
	op.MaxBody = monitor.MaxRequestBytes
	rawRoute(s, op, reflect.TypeFor[monitor.Request](), reflect.TypeFor[monitor.Monitor](), asJSON(op, func(c echo.Context, in monitor.RawRequest) (monitor.Monitor, error) {
		req, lines, err := in.Parse()
		if err != nil {
			return monitor.Monitor{}, err
		}
		m, err := handle(c, req)
		return m, lines.Locate(err)
	}))
}

func (s *Server) monitorHistory(c echo.Context) error {
	var query historyQuery
	if err := farm.DecodeQuery(c.QueryParams(), &query); err != nil {
		return err
	}
	ctx, id := c.Request().Context(), c.Param("id")
	format := strings.ToLower(cmp.Or(query.Format, "json"))
	if format != "json" && format != "csv" {
		return farm.Invalid("format: unknown value %.80q", query.Format).WithHint("Use json or csv.")
	} else if format == "json" {
		history, err := s.farm.Monitors.History(ctx, id, query.HistoryQuery)
		if err != nil {
			return err
		}
		return writeJSON(c, http.StatusOK, history)
	}
	out := csv.NewWriter(c.Response())
	_ = out.Write(monitorreport.CSVHeader()) // It stays in the buffer, so a refusal can still be sent.
	asAttachment(c, "history.csv", "text/csv; charset=utf-8")
	err := s.farm.Monitors.EachPoint(ctx, id, query.HistoryQuery, func(p monitor.Point) error { return monitorreport.WriteCSV(out, p) })
	switch {
	case err == nil:
		out.Flush()
	case c.Response().Committed: // A file that ends early must not look whole.
		panic(http.ErrAbortHandler)
	default:
		c.Response().Header().Del("Content-Disposition")
	}
	return err
}
