package relay

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"slowlane/browser/chrome"
)

// ownID marks the commands that the relay sends on a client's sessions.
const ownID = math.MinInt32

// sendOwn sends a command on one of the client's sessions. The client does not get the answer.
func (c *client) sendOwn(sessionID, method string, p any) {
	data, _ := jsonv2.Marshal(p, chromedp.DefaultMarshalOptions) // plain values only
	_, _ = c.Browser.Forward(message{ID: new(int64(ownID)), Method: method, Params: data, SessionID: sessionID}.encode())
}

// answerID returns the id of an answer from Chrome, which writes it first.
func answerID(data []byte) (id int64, isAnswer bool) {
	rest, isAnswer := bytes.CutPrefix(data, []byte(`{"id":`))
	if end := bytes.IndexAny(rest[:min(len(rest), 24)], ",}"); isAnswer && end > 0 {
		id, err := strconv.ParseInt(string(rest[:end]), 10, 64)
		return id, err == nil
	}
	return 0, false
}

// fromChrome runs on the goroutine that reads from Chrome, for each message of the client's sessions.
func (c *client) fromChrome(data []byte) {
	sessionID, at := chrome.SplitSession(data)
	if sessionID == c.root {
		data = append(data[:at], '}')
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m, show := outgoing{data: data}, !c.gone
	if id, isAnswer := answerID(data); isAnswer {
		show = show && id != ownID
		if cmd := c.answered(commandID{sessionID, id}); cmd.method == target.CommandGetTargets {
			m.data = c.withoutHidden(data)
		} else if cmd.url != "" {
			m.data = c.withCause(cmd.url, data)
		}
	} else if show && bytes.HasPrefix(data, []byte(`{"method":"Target.`)) {
		m.announces, show = c.targetEvent(sessionID, data)
	}
	if show {
		c.send(m)
	}
}

func (c *client) hides(info *target.Info) bool {
	if c.Only != "" {
		return info.BrowserContextID != c.Only && info.Type != "browser"
	}
	// A script in one of Chrome's own pages has rights that no web page has.
	return c.Browser.IsPrivate(info) || info.Type == "browser_ui" || localURL(info.URL)
}

// targetEvent follows the client's sessions as they come and go. It says whether
// the client gets the event, and which target must be prepared first.
func (c *client) targetEvent(via string, data []byte) (announces target.ID, show bool) {
	var e struct {
		Method string `json:"method"`
		Params struct {
			SessionID string       `json:"sessionId"`
			TargetID  string       `json:"targetId"`
			Info      *target.Info `json:"targetInfo"`
		} `json:"params"`
	}
	if jsonv2.Unmarshal(data, &e, chromedp.DefaultUnmarshalOptions) != nil {
		return "", true
	}
	p := e.Params
	hidden := p.Info != nil && (c.hidden[string(p.Info.TargetID)] || c.hides(p.Info))
	switch e.Method {
	case cdproto.EventTargetAttachedToTarget:
		if hidden {
			c.hidden[p.SessionID] = true
			c.sendOwn(p.SessionID, runtime.CommandRunIfWaitingForDebugger, cdp.Empty{})
			c.sendOwn(via, target.CommandDetachFromTarget, target.DetachFromTargetParams{SessionID: target.SessionID(p.SessionID)})
			break
		}
		c.track(p.SessionID, session{via, p.Info.TargetID})
		if chrome.Attaches(p.Info.Type) && c.Browser.Target(p.Info.TargetID) == nil {
			announces = p.Info.TargetID
		}
	case cdproto.EventTargetDetachedFromTarget:
		hidden = c.hidden[p.SessionID]
		delete(c.hidden, p.SessionID)
		if _, ours := c.sessions[p.SessionID]; ours {
			c.untrack(p.SessionID)
		}
	case cdproto.EventTargetTargetCreated:
		if hidden {
			c.hidden[string(p.Info.TargetID)] = true
		}
	case cdproto.EventTargetTargetCrashed:
		hidden = c.hidden[p.TargetID]
	case cdproto.EventTargetTargetDestroyed:
		hidden = c.hidden[p.TargetID]
		delete(c.hidden, p.TargetID)
	}
	return announces, !hidden
}

var errorText = regexp.MustCompile(`"errorText":"(net::[A-Z0-9_]+)"`)

// withCause puts into the answer to Page.navigate why the proxy did not load url.
func (c *client) withCause(url string, data []byte) []byte {
	field := errorText.FindSubmatch(data)
	if field == nil {
		return data
	}
	cause, _ := jsonv2.Marshal(c.Browser.Explain(url, string(field[1])), chromedp.DefaultMarshalOptions) // a string always encodes
	return bytes.Replace(data, field[0], append([]byte(`"errorText":`), cause...), 1)
}

// withoutHidden filters the answer to Target.getTargets.
func (c *client) withoutHidden(data []byte) []byte {
	var m message
	var result target.GetTargetsResult
	if jsonv2.Unmarshal(data, &m, chromedp.DefaultUnmarshalOptions) != nil ||
		jsonv2.Unmarshal(m.Result, &result, chromedp.DefaultUnmarshalOptions) != nil ||
		!slices.ContainsFunc(result.TargetInfos, c.hides) {
		return data
	}
	// target.GetTargetsResult would leave out an empty list.
	m.Result, _ = jsonv2.Marshal(map[string]any{"targetInfos": slices.DeleteFunc(result.TargetInfos, c.hides)}, chromedp.DefaultMarshalOptions)
	return m.encode()
}
