package api

import (
	"bytes"
	"net/http"
	"reflect"
	"regexp"

	"github.com/labstack/echo/v4"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/recording"
	"slowlane/internal/plaintext"
)

// harStart is how every HAR begins, and no request.
var harStart = regexp.MustCompile(`^\s*\{\s*"log"\s*:`)

func (s *Server) recordingRoutes() {
	const all, one = "/v1/recordings", "/v1/recordings/{id}"
	recorder := s.farm.Recorder
	rawRoute(s, operation{
		Method: http.MethodPost, Path: all, ID: "startRecording", Summary: "Record a page, or import a HAR that is sent as the body; 202 if it goes on after wait_s",
		Statuses: []int{http.StatusCreated, http.StatusAccepted}, Idempotent: true,
	}, reflect.TypeFor[recording.Request](), reflect.TypeFor[recording.Recording](), func(c echo.Context) error {
		made, err := s.makeRecording(c)
		if err != nil {
			return err
		}
		noteReply(c, made)
		c.Response().Header().Set("Location", all+"/"+made.ID)
		if !made.Finished() {
			return writeJSON(c, http.StatusAccepted, made)
		}
		return writeJSON(c, http.StatusCreated, made)
	})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listRecordings", Summary: "List recordings, newest first"},
		func(c echo.Context, req farm.PageRequest) (recording.RecordingList, error) {
			return recorder.Vault.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: one, ID: "getRecording", Summary: "Describe a recording, or read its progress"},
		func(c echo.Context, query farm.AuditQuery) (recording.Recording, error) {
			return recorder.Get(c.Request().Context(), c.Param("id"), query)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one + "/har", ID: "exportRecording", Summary: "Export a recording as a HAR with bodies", Sensitive: true},
		reflect.TypeFor[recording.ExportRequest](), nil, func(c echo.Context) error {
			var req recording.ExportRequest
			if err := farm.DecodeQuery(c.QueryParams(), &req); err != nil {
				return err
			}
			r, err := recorder.Vault.Load(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			asAttachment(c, "recording.har", "application/json")
			return r.WriteHAR(c.Response(), req.Secrets)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteRecording", Summary: "Delete a recording, or stop making it"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, recorder.Delete(c.Request().Context(), c.Param("id"))
		})
}

func (s *Server) makeRecording(c echo.Context) (made recording.Recording, err error) {
	ctx := c.Request().Context()
	if err := farm.DecodeQuery(c.QueryParams(), &none{}); err != nil {
		return made, err
	}
	body, err := readBody(c, replay.MaxHARBytes)
	if err != nil {
		return made, err
	}
	start := bytes.TrimSpace(plaintext.Decode(body[:min(len(body), 200)]))
	if c.Request().Header.Get("Content-Type") == recording.HARType || harStart.Match(start) || len(body) > farm.MaxSiteBody {
		return s.farm.Recorder.Vault.Import(ctx, body, idempotencyKey(c))
	}
	var req recording.Request
	if err := farm.Decode(body, &req); err != nil {
		return made, err
	}
	return s.farm.Recorder.Start(ctx, req, idempotencyKey(c))
}

func (s *Server) experimentRoutes() {
	const all, one = "/v1/experiments", "/v1/experiments/{id}"
	lab := s.farm.Lab
	route(s, operation{
		Method: http.MethodPost, Path: all, ID: "startExperiment", Summary: "Measure what changes to a page would save; 202 if it goes on after wait_s",
		Statuses: []int{http.StatusOK, http.StatusAccepted}, Idempotent: true, MaxBody: 2 * farm.MaxSiteBody, Large: []string{"rules", "changes", "ca_cert", "steps"},
	}, func(c echo.Context, req experiment.Request) (experiment.Experiment, error) {
		e, err := lab.Start(c.Request().Context(), req, idempotencyKey(c))
		if err != nil {
			return e, err
		}
		c.Response().Header().Set("Location", all+"/"+e.ID)
		if !e.Finished() {
			setStatus(c, http.StatusAccepted)
		}
		return e, nil
	})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listExperiments", Summary: "List experiments, newest first"},
		func(c echo.Context, req farm.PageRequest) (experiment.List, error) {
			return lab.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: one, ID: "getExperiment", Summary: "Read an experiment's progress, result or failure"},
		func(c echo.Context, query farm.AuditQuery) (experiment.Experiment, error) {
			return lab.Get(c.Request().Context(), c.Param("id"), query)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "cancelExperiment", Summary: "Stop an experiment that has not finished"},
		func(c echo.Context, _ none) (experiment.Experiment, error) {
			return lab.Cancel(c.Request().Context(), c.Param("id"))
		})
}
