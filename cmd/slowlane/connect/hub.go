package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
)

// The hub is as much of a Selenium Grid as Playwright's launch() uses: it asks for a session, and connects to the
// CDP address in the answer. The lease lasts as long as that socket, so none outlives a worker that dies.
const (
	hubPath       = "/hub"
	hubSocketPath = hubPath + "/cdp"
	// playwrightSession is the id of each such session. All others are the driver's.
	playwrightSession = "playwright"

	maxWorkers    = 128
	maxHubRequest = 1 << 20
)

func (p *port) hubRoutes(mux *http.ServeMux) {
	mux.Handle("POST "+hubPath+"/session", answer(p.newHubSession))
	mux.Handle("DELETE "+hubPath+"/session/"+playwrightSession, answer(func(w http.ResponseWriter, _ *http.Request) error {
		return writeJSON(w, http.StatusOK, object{"value": nil})
	}))
	mux.Handle(hubPath+"/session/", p.driver)
	mux.Handle("GET "+hubSocketPath, answer(p.serveWorker))
}

func (p *port) newHubSession(w http.ResponseWriter, r *http.Request) error {
	var asked struct {
		Capabilities struct {
			AlwaysMatch struct {
				BrowserName string
				Chrome      struct {
					Args            []string
					DebuggerAddress string
				} `json:"goog:chromeOptions"`
			}
		}
	}
	var body bytes.Buffer
	_ = json.NewDecoder(io.TeeReader(http.MaxBytesReader(w, r.Body, maxHubRequest), &body)).Decode(&asked) // What cannot be read asks for nothing.
	switch wanted := asked.Capabilities.AlwaysMatch; {
	case wanted.Chrome.DebuggerAddress != "":
		r.Body = io.NopCloser(io.MultiReader(&body, r.Body))
		p.driver.ServeHTTP(w, r)
	case wanted.BrowserName == "chrome" && slices.Contains(wanted.Chrome.Args, "--remote-debugging-port=0"):
		return writeJSON(w, http.StatusOK, object{"value": object{
			"sessionId": playwrightSession, "capabilities": object{"browserName": "chrome", "se:cdp": "ws://" + r.Host + hubSocketPath},
		}})
	default: // A driver would start a Chrome of this machine, which nothing throttles.
		refuseWebDriver(w, "slowlane connect serves Playwright's Chromium, and Selenium with the Chrome option debuggerAddress: "+r.Host)
	}
	return nil
}

// serveWorker gives one socket a lease of its own.
func (p *port) serveWorker(w http.ResponseWriter, r *http.Request) error {
	if err := checkUpgrade(r); err != nil {
		return err
	}
	select {
	case p.workers <- struct{}{}:
		defer func() { <-p.workers }()
	default:
		return farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyClients, "%d browsers are launched or waiting already", maxWorkers).
			WithHint("Run fewer workers.")
	}
	l, err := p.opener.open(r.Context())
	if err != nil {
		p.noteNoBrowser(r, err)
		return err
	}
	defer l.release()
	if err := l.closeTabs(r.Context()); err != nil {
		return err
	}
	if err := l.bridge(w, r, ""); err != nil {
		return err
	}
	if err := l.lost(); err != nil {
		p.opener.notes.Print("a worker has lost its browser: ", explain(err))
	}
	return nil
}

func (p *port) noteNoBrowser(r *http.Request, err error) {
	switch {
	case p.life.Err() != nil:
	case r.Context().Err() != nil:
		p.opener.notes.Print("a worker left before a browser was free. If its launch timed out, run fewer workers, or raise launchOptions.timeout")
	default:
		p.opener.notes.Print("a worker got no browser: ", explain(err))
	}
}

// closeTabs leaves a lease as a launched browser is. Playwright would take its first tab for one of each test's.
// Chrome lists a tab for a moment after it has agreed to close it, so this returns when none is listed.
func (l *lease) closeTabs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	closing := map[string]bool{}
	for {
		var found struct{ TargetInfos []targetInfo }
		if err := l.control.call(ctx, "Target.getTargets", nil, &found); err != nil {
			return err
		}
		tabs := slices.DeleteFunc(found.TargetInfos, func(t targetInfo) bool { return t.Type != "page" })
		if len(tabs) == 0 {
			return nil
		}
		for _, t := range tabs {
			if closing[t.TargetID] {
				wait.Sleep(ctx, 5*time.Millisecond)
				continue
			}
			closing[t.TargetID] = true
			if err := l.control.call(ctx, "Target.closeTarget", object{"targetId": t.TargetID}, nil); err != nil {
				return err
			}
		}
	}
}
