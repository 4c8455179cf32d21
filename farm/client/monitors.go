package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"slowlane/farm"
	"slowlane/farm/monitor"
)

const monitorsPath = "/v1/monitors"

func monitorPath(id string) string { return monitorsPath + "/" + url.PathEscape(id) }

// CreateMonitor runs a plan on a schedule. sweep.LoadPlan reads a plan from a file.
func (c *Client) CreateMonitor(ctx context.Context, req monitor.Request) (monitor.Monitor, error) {
	return call[monitor.Monitor](ctx, c, http.MethodPost, monitorsPath, req)
}

// Monitor reads a monitor.
func (c *Client) Monitor(ctx context.Context, id string) (monitor.Monitor, error) {
	return call[monitor.Monitor](ctx, c, http.MethodGet, monitorPath(id), nil)
}

// Monitors reads a page of the monitors.
func (c *Client) Monitors(ctx context.Context, page farm.PageRequest) (monitor.MonitorList, error) {
	return call[monitor.MonitorList](ctx, c, http.MethodGet, monitorsPath, page)
}

// ChangeMonitor sets what req names, such as Paused, and leaves the rest.
func (c *Client) ChangeMonitor(ctx context.Context, id string, req monitor.Request) (monitor.Monitor, error) {
	return call[monitor.Monitor](ctx, c, http.MethodPatch, monitorPath(id), req)
}

// DeleteMonitor forgets a monitor and its history.
func (c *Client) DeleteMonitor(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, monitorPath(id), nil)
	return err
}

// RunMonitor begins a run now. It has been judged once it has left the monitor's Running.
func (c *Client) RunMonitor(ctx context.Context, id string, req monitor.RunRequest) (monitor.Run, error) {
	return call[monitor.Run](ctx, c, http.MethodPost, monitorPath(id)+"/run", req)
}

// MonitorHistory reads a monitor's newest points, and the changes that were found at them.
func (c *Client) MonitorHistory(ctx context.Context, id string, query monitor.HistoryQuery) (monitor.History, error) {
	return call[monitor.History](ctx, c, http.MethodGet, monitorPath(id)+"/history", query)
}

// ExportMonitorHistory downloads all the points that query chooses, as CSV. The caller closes it.
func (c *Client) ExportMonitorHistory(ctx context.Context, id string, query monitor.HistoryQuery) (io.ReadCloser, error) {
	parameters, _ := farm.EncodeQuery(struct { // plain data
		monitor.HistoryQuery
		Format string `json:"format"`
	}{query, "csv"})
	return c.getFile(ctx, monitorPath(id)+"/history"+parameters)
}
