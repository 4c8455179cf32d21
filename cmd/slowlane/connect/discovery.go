package connect

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// discoveryRoutes are those of Chrome's debugging port that are plain HTTP.
func (p *port) discoveryRoutes(mux *http.ServeMux) {
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request, *control) error{
		"GET /json/version":   describeVersion,
		"GET /json/protocol":  describeProtocol,
		"GET /json":           listTargets,
		"GET /json/list":      listTargets,
		"PUT /json/new":       newTarget,
		"/json/activate/{id}": onTarget("Target.activateTarget", "Target activated"),
		"/json/close/{id}":    onTarget("Target.closeTarget", "Target is closing"),
	} {
		handler := answer(func(w http.ResponseWriter, r *http.Request) error {
			l, err := p.shared.get(r.Context())
			if err != nil {
				return err
			}
			return handle(w, r, l.control)
		})
		mux.Handle(pattern, handler)
		mux.Handle(pattern+"/{$}", handler)
	}
}

func describeVersion(w http.ResponseWriter, r *http.Request, c *control) error {
	var v struct{ ProtocolVersion, Product, Revision, UserAgent, JSVersion string }
	if err := c.call(r.Context(), "Browser.getVersion", nil, &v); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string]string{
		"Browser": v.Product, "Protocol-Version": v.ProtocolVersion, "User-Agent": v.UserAgent, "V8-Version": v.JSVersion,
		"WebKit-Version": "537.36 (" + v.Revision + ")", "webSocketDebuggerUrl": browserURL(r.Host),
	})
}

func describeProtocol(w http.ResponseWriter, r *http.Request, c *control) error {
	var description json.RawMessage
	if err := c.call(r.Context(), agent.CommandGetProtocol, nil, &description); err != nil {
		return farm.AsError(err).WithHint("Let the client use its own description, as chrome-remote-interface does with local: true.")
	}
	return writeJSON(w, http.StatusOK, description)
}

// targetInfo is a target as CDP describes it.
type targetInfo struct{ TargetID, Type, Title, URL string }

// listed is the target as /json/list describes it to a caller of host.
func (t targetInfo) listed(host string) map[string]string {
	socket := host + pagePath + t.TargetID
	return map[string]string{
		"id": t.TargetID, "type": t.Type, "title": t.Title, "url": t.URL, "description": "",
		"webSocketDebuggerUrl": "ws://" + socket, "devtoolsFrontendUrl": devToolsOrigin + "/bundled/inspector.html?ws=" + socket,
	}
}

func listTargets(w http.ResponseWriter, r *http.Request, c *control) error {
	var found struct{ TargetInfos []targetInfo }
	if err := c.call(r.Context(), "Target.getTargets", nil, &found); err != nil {
		return err
	}
	list := []map[string]string{}
	for _, t := range found.TargetInfos {
		list = append(list, t.listed(r.Host))
	}
	return writeJSON(w, http.StatusOK, list)
}

// newTarget opens a tab on the URL that is the whole query.
func newTarget(w http.ResponseWriter, r *http.Request, c *control) error {
	address, err := url.PathUnescape(r.URL.RawQuery)
	if err != nil {
		address = r.URL.RawQuery
	}
	var made struct{ TargetID string }
	err = c.call(r.Context(), "Target.createTarget", object{"url": cmp.Or(address, "about:blank")}, &made)
	if _, refused := errors.AsType[*protocolError](err); refused {
		return farm.Errorf(http.StatusBadRequest, farm.CodeInvalidURL, "%v", err).WithHint("Write it as /json/new?https://example.com.")
	} else if err != nil {
		return err
	}
	var found struct{ TargetInfo targetInfo }
	if err := c.call(r.Context(), "Target.getTargetInfo", object{"targetId": made.TargetID}, &found); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, found.TargetInfo.listed(r.Host))
}

// onTarget makes the handler that sends a command about the target in its path, and answers with Chrome's words.
func onTarget(method, done string) func(http.ResponseWriter, *http.Request, *control) error {
	return func(w http.ResponseWriter, r *http.Request, c *control) error {
		if err := c.call(r.Context(), method, object{"targetId": r.PathValue("id")}, nil); err != nil {
			return targetError(err, r.PathValue("id"))
		}
		_, _ = io.WriteString(w, done)
		return nil
	}
}

// targetError takes Chrome's refusal of a command about a target to mean that there is none.
func targetError(err error, id string) error {
	if _, refused := errors.AsType[*protocolError](err); refused {
		return farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "target %.100q: %v", id, err).WithHint("/json/list has the ids.")
	}
	return err
}
