package relay

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/farm/agent"
)

// CDP's error codes.
const (
	codeServer         = -32000
	codeNoSession      = -32001
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
)

// message is a command from a client, or our own answer to one.
type message struct {
	ID        *int64         `json:"id,omitzero"`
	Method    string         `json:"method,omitzero"`
	Params    jsonv2.Value   `json:"params,omitzero"`
	Result    jsonv2.Value   `json:"result,omitzero"`
	Error     *cdproto.Error `json:"error,omitzero"`
	SessionID string         `json:"sessionId,omitzero"`
}

func (m message) encode() []byte {
	data, _ := jsonv2.Marshal(m, chromedp.DefaultMarshalOptions) // every part has been parsed
	return data
}

// parseCommand keeps only what Chrome would accept and answer in the same
// session. It would answer anything else to the agent, or not at all.
func parseCommand(data []byte) (message, error) {
	var m message
	if err := jsonv2.Unmarshal(data, &m, chromedp.DefaultUnmarshalOptions); err != nil {
		return message{}, errors.New("the message is not a JSON command")
	}
	m.Result, m.Error = nil, nil
	if m.Params.Kind() == 'n' {
		m.Params = nil
	}
	switch {
	case m.ID == nil || *m.ID != int64(int32(*m.ID)) || *m.ID == ownID:
		return m, errors.New("the message must have a 32-bit integer id")
	case m.Method == "":
		return m, errors.New("the message must have a method")
	case len(m.Params) > 0 && m.Params.Kind() != '{':
		return m, errors.New("params must be an object")
	}
	return m, nil
}

func (c *client) readLoop(ctx, socketCtx context.Context) error {
	for {
		_, data, err := c.socket.Read(socketCtx)
		if err != nil {
			return err
		}
		if written := c.fromClient(ctx, data); written != nil {
			select { // A client sends no faster than Chrome reads.
			case <-written:
			case <-ctx.Done():
			}
		}
	}
}

// fromClient handles one message. If it went to Chrome, the channel tells when it is written.
func (c *client) fromClient(ctx context.Context, data []byte) <-chan struct{} {
	m, err := parseCommand(data)
	if err != nil {
		c.answer(m, nil, &cdproto.Error{Code: codeInvalidRequest, Message: err.Error()})
		return nil
	}
	key := commandID{cmp.Or(m.SessionID, c.root), *m.ID}
	s, refusal := c.begin(key, m)
	if refusal != nil {
		c.answer(m, nil, refusal)
		return nil
	}
	if c.Only == "" {
		if strings.HasPrefix(m.Method, agent.CommandDomain) {
			result, err := c.ownCommand(m)
			c.answer(m, result, err)
			return nil
		}
		if m.Params, err = c.Filter.apply(m.Method, m.Params); err != nil {
			c.answer(m, nil, err)
			return nil
		}
	}
	if m.Method == browser.CommandClose {
		c.answer(m, nil, nil)
		if c.Close != nil {
			c.Close()
		}
		return nil
	}
	if t := c.Browser.Target(s.target); t != nil {
		if t.Type == chrome.TypePage && needsFreshLoads(m) {
			c.keepFromCache(key.session)
		}
		if m.Method == page.CommandEnable || m.Method == page.CommandNavigate {
			c.sharePlatform(t, key.session)
		}
		m.Params = c.Emulator.Amend(t, m.Method, m.Params)
		pending, adopted := c.Emulator.Adopt(t, key.session, m.Method, m.Params)
		if pending != nil {
			c.helpers.Go(func() {
				var result jsonv2.Value
				err := pending.Wait(ctx, &result)
				c.answer(m, result, err)
			})
		} else if adopted {
			c.answer(m, nil, nil)
		}
		if adopted {
			return nil
		}
	}
	written, err := c.Browser.Forward(message{ID: m.ID, Method: m.Method, Params: m.Params, SessionID: key.session}.encode())
	if err != nil {
		c.answer(m, nil, err)
		return nil
	}
	c.Emulator.Repair(m.Method)
	return written
}

// sharePlatform gives a client's session the lease's navigator.platform. Each session sets its own in a
// new renderer, even if it has none, and the last one wins.
func (c *client) sharePlatform(t *chrome.Target, sessionID string) {
	if platform := c.Emulator.Platform(t); platform != "" {
		c.sendOwn(sessionID, emulate.NavigatorMethod, params{"platform": platform})
	}
}

// begin puts a command in flight, if its session is the client's own.
func (c *client) begin(key commandID, m message) (session, *cdproto.Error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ours := c.sessions[key.session]
	if !ours {
		return s, &cdproto.Error{Code: codeNoSession, Message: "Session with given id not found."}
	}
	if len(c.inFlight) >= maxInFlight {
		return s, &cdproto.Error{Code: codeServer, Message: "too many commands are waiting for their answers"}
	}
	c.answered(key) // an id that is used twice is counted once
	cmd := command{method: m.Method, done: func() {}}
	if c.Busy != nil {
		cmd.done = c.Busy()
	}
	var to page.NavigateParams
	if m.Method == page.CommandNavigate && jsonv2.Unmarshal(m.Params, &to, chromedp.DefaultUnmarshalOptions) == nil && strings.HasPrefix(to.URL, "http") {
		cmd.url = to.URL
	}
	c.inFlight[key] = cmd
	return s, nil
}

// answer replies to a command in Chrome's place.
func (c *client) answer(to message, result jsonv2.Value, err error) {
	reply := message{ID: to.ID, SessionID: to.SessionID, Result: result}
	if err != nil {
		var fromChrome bool
		if reply.Error, fromChrome = errors.AsType[*cdproto.Error](err); !fromChrome {
			reply.Error = &cdproto.Error{Code: codeServer, Message: err.Error()}
		}
	} else if len(result) == 0 {
		reply.Result = jsonv2.Value("{}")
	}
	data := reply.encode()
	c.mu.Lock()
	defer c.mu.Unlock()
	if to.ID != nil {
		c.answered(commandID{cmp.Or(to.SessionID, c.root), *to.ID})
	}
	c.send(outgoing{data: data})
}
