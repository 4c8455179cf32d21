package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"slowlane/farm"
	"slowlane/internal/wait"
)

const (
	// browserPath ends where Chrome has a random id. Any is taken, since callers are judged by checkCaller.
	browserPath = "/devtools/browser/"
	pagePath    = "/devtools/page/"
)

func browserURL(host string) string { return "ws://" + host + browserPath + "slowlane" }

func (p *port) socketRoutes(mux *http.ServeMux) {
	handler := answer(func(w http.ResponseWriter, r *http.Request) error {
		if err := checkUpgrade(r); err != nil {
			return err
		}
		l, err := p.shared.get(r.Context())
		if err != nil {
			return err
		}
		return l.bridge(w, r, r.PathValue("target"))
	})
	mux.Handle("GET "+strings.TrimSuffix(browserPath, "/"), handler)
	mux.Handle("GET "+browserPath, handler)
	mux.Handle("GET "+pagePath+"{target}", handler)
}

func checkUpgrade(r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return farm.Errorf(http.StatusUpgradeRequired, farm.CodeUpgradeRequired, "this address is a WebSocket").WithHint("Give it to a CDP client.")
	}
	return nil
}

// bridge joins a client to the farm. It holds one message in each direction, so neither side sends faster than
// the other reads.
type bridge struct {
	*lease
	local, remote *websocket.Conn
	// pageSession is what the client of a page's socket takes for its connection. It is "" for the browser's socket.
	pageSession string
}

// bridge serves the socket of a target, or with "" the browser's, until either side leaves. It returns an error
// only before the handshake.
func (l *lease) bridge(w http.ResponseWriter, r *http.Request, targetID string) (err error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	b := &bridge{lease: l}
	if b.remote, err = l.farm.DialCDP(ctx, l.id, false); err != nil {
		return err
	}
	defer func() { _ = b.remote.CloseNow() }()
	b.remote.SetReadLimit(maxReply)
	if targetID != "" {
		if err := b.attach(ctx, targetID); err != nil {
			return targetError(err, targetID)
		}
	}
	// checkCaller has judged the Origin.
	if b.local, err = websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		return nil // Accept has answered.
	}
	b.local.SetReadLimit(maxCommand)

	// The lease's end does not cut the sockets at once: the answer to Browser.close may still be on its way.
	pumping, cut := context.WithCancel(r.Context())
	defer cut()
	var pumps sync.WaitGroup
	pumps.Go(func() {
		defer cut()
		b.pumpCommands(pumping)
	})
	pumps.Go(func() {
		defer cut()
		<-ctx.Done()
		wait.Sleep(pumping, time.Second)
	})
	reason := b.pumpReplies(pumping)
	_ = b.local.Close(websocket.StatusGoingAway, reason) // it may have left
	cancel()
	cut()
	pumps.Wait()
	return nil
}

// attach makes the session that a page's socket stands for.
func (b *bridge) attach(ctx context.Context, targetID string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	command := message{ID: new(int64(1)), Method: "Target.attachToTarget", Params: encode(object{"targetId": targetID, "flatten": true})}
	if err := wsjson.Write(ctx, b.remote, command); err != nil {
		return err
	}
	var answer message
	for answer.ID == nil {
		if err := wsjson.Read(ctx, b.remote, &answer); err != nil {
			return err
		}
	}
	if answer.Error != nil {
		return answer.Error
	}
	var attached struct{ SessionID string }
	err := json.Unmarshal(answer.Result, &attached)
	b.pageSession = attached.SessionID
	return err
}

func (b *bridge) pumpCommands(ctx context.Context) {
	for {
		_, data, err := b.local.Read(ctx)
		if err != nil {
			return
		}
		to := b.remote
		var m message
		if json.Unmarshal(data, &m) == nil { // The farm answers what cannot be read.
			if changed, err := b.translate(ctx, &m); err != nil {
				to, data = b.local, encode(message{ID: m.ID, SessionID: m.SessionID, Error: &protocolError{codeServerError, err.Error()}})
			} else if changed {
				data = encode(m)
			}
		}
		if to.Write(ctx, websocket.MessageText, data) != nil {
			return
		}
	}
}

// translate turns a command for a local Chrome into one for the lease.
func (b *bridge) translate(ctx context.Context, m *message) (changed bool, err error) {
	given := m.Params
	switch m.Method {
	case "Browser.close":
		b.closedByClient.Store(true)
	case "DOM.setFileInputFiles":
		m.Params, err = changeParam(m.Params, "files", func(paths []string) ([]string, error) { return upload(ctx, b.control, paths) })
	case "Browser.setDownloadBehavior", "Page.setDownloadBehavior":
		m.Params, err = changeParam(m.Params, "downloadPath", func(dir string) (string, error) { return b.downloads.standIn(ctx, dir) })
	}
	if err != nil {
		return false, err
	}
	if m.SessionID == "" && b.pageSession != "" {
		m.SessionID = b.pageSession
		return true, nil
	}
	return !bytes.Equal(given, m.Params), nil
}

// pumpReplies returns when there are no more, with the reason to give the client.
func (b *bridge) pumpReplies(ctx context.Context) (reason string) {
	for {
		_, data, err := b.remote.Read(ctx)
		if err != nil {
			closed, _ := errors.AsType[websocket.CloseError](err)
			return closed.Reason
		}
		if b.pageHasGone(data) {
			return "the target has closed"
		}
		if isEvent(data, "Browser.downloadProgress") || isEvent(data, "Page.downloadProgress") {
			data = b.downloads.whenCopied(ctx, data)
		}
		if b.pageSession != "" {
			data = asSeenByPage(data, b.pageSession)
		}
		if data != nil && b.local.Write(ctx, websocket.MessageText, data) != nil {
			return ""
		}
	}
}

func (b *bridge) pageHasGone(data []byte) bool {
	var event struct{ Params struct{ SessionID string } }
	return b.pageSession != "" && isEvent(data, "Target.detachedFromTarget") &&
		json.Unmarshal(data, &event) == nil && event.Params.SessionID == b.pageSession
}
