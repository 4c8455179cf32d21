package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/client"
)

// Farm is the one that a stdio client's calls go to.
type Farm struct {
	*client.Client
	// TunnelID, if set, is a tunnel that this process holds to TunnelPorts. All of the client's browsers get it.
	TunnelID    string
	TunnelPorts []int
}

// bridge passes the calls of one stdio client to a farm's /mcp. What it adds is
// the default session with its conditions, and the release of its sessions at the end.
type bridge struct {
	reach func() (Farm, error)
	files keptFiles // "" if the farm keeps its own

	sessions heldSessions

	// connecting lets concurrent first calls share one connection. It is taken before mu.
	connecting sync.Mutex

	mu       sync.Mutex
	upstream *sdk.ClientSession
	calls    map[string]*sdk.CallToolRequest // by the progress token that we gave them
}

// ServeStdio serves MCP on stdin and stdout until they close or ctx ends. reach
// returns the farm, and is called for each call; its error goes to the agent. If files is not "", replies
// name copies of their artifacts in that directory.
func ServeStdio(ctx context.Context, reach func() (Farm, error), files string) error {
	b := &bridge{reach: reach, files: keptFiles(files), calls: map[string]*sdk.CallToolRequest{}}
	server := newServer()
	for _, t := range tools() {
		server.AddTool(t.Tool, func(callCtx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			callCtx, cancel := context.WithCancel(callCtx)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			result, err := b.call(callCtx, t, req)
			if err != nil {
				return failure(err), nil
			}
			return result, nil
		})
	}
	stdio := &lines{in: bufio.NewReader(os.Stdin), out: os.Stdout}
	err := server.Run(ctx, &sdk.IOTransport{Reader: stdio, Writer: stdio, MaxLineLength: maxRequest})
	b.close(context.WithoutCancel(ctx))
	if errors.Is(err, context.Canceled) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (b *bridge) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	b.mu.Lock()
	opened, upstream := b.sessions.ids(), b.upstream
	b.mu.Unlock()
	if upstream != nil {
		_ = upstream.Close()
	}
	if len(opened) == 0 && (upstream == nil || b.files == "") {
		return
	}
	if c, err := b.reach(); err == nil {
		var releasing sync.WaitGroup
		for _, id := range opened {
			releasing.Go(func() { _, _ = c.Release(ctx, id) })
		}
		releasing.Wait()
		if b.files != "" {
			b.files.keepVideos(ctx, c.Client)
		}
	}
}

func (b *bridge) call(ctx context.Context, t tool, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	to, err := b.reach()
	if err != nil {
		return nil, err
	}
	c := to.Client
	upstream, err := b.connect(ctx, c)
	if err != nil {
		return nil, err
	}
	params := &sdk.CallToolParams{Name: t.Name, Arguments: req.Params.Arguments}
	arguments := argumentsOf(req)
	if arguments == nil {
		arguments = map[string]any{}
		params.Arguments = arguments
	}
	session, err := b.sessionFor(ctx, to, t, arguments)
	if err != nil {
		return nil, err
	}
	if session.id != "" {
		arguments["session_id"], params.Arguments = session.id, arguments
	}
	carried := b.sessions.carryConditions(t.Name, arguments)
	tunnelled, err := useTunnel(ctx, to, t.Name, arguments)
	if err != nil {
		return nil, err
	}
	if carried != "" || tunnelled {
		params.Arguments = arguments
	}
	if req.Params.GetProgressToken() != nil {
		token := farm.NewID("call")
		params.SetProgressToken(token)
		b.locked(func() { b.calls[token] = req })
		defer b.locked(func() { delete(b.calls, token) })
	}
	result, err := callUpstream(ctx, c, upstream, params)
	if ctx.Err() != nil && (err != nil || result.IsError) { // The connection is sound, and other calls share it.
		return nil, context.Cause(ctx)
	}
	if err != nil {
		b.locked(func() { b.upstream = nil }) // The next call connects afresh.
		_ = upstream.Close()
		return nil, farm.Errorf(http.StatusBadGateway, farm.CodeFarmUnreachable, "the farm did not answer: %v", err).WithHint("Check that it is running, and try again.")
	}
	result = &sdk.CallToolResult{Content: result.Content, IsError: result.IsError}
	if session.fresh && refused(errorOf(result)) { // A refused call changes nothing, so it opens nothing either.
		b.sessions.undo(ctx, c, session)
		return result, nil
	}
	b.learn(t.Name, arguments, session.id, result)
	if !takesLinks(req) {
		result.Content = slices.DeleteFunc(result.Content, isLink)
	}
	if b.files != "" {
		b.files.localize(ctx, c, result)
	}
	return withNote(withNote(result, session.note), carried), nil
}

// sessionFor returns the session that a call acts on, whose id is "" if it needs none.
func (b *bridge) sessionFor(ctx context.Context, to Farm, t tool, arguments map[string]any) (lease, error) {
	id, _ := arguments["session_id"].(string)
	switch {
	case id != "" || t.usesSession != nil && !t.usesSession(arguments):
		return lease{id: id}, nil
	case t.Name == "session": // There is no sense in opening a session to extend, save or close it.
		return lease{id: b.sessions.current().id}, nil
	}
	return b.sessions.ensure(ctx, to)
}

// learn follows, from a call's reply, which sessions this process holds, and under which conditions.
func (b *bridge) learn(tool string, arguments map[string]any, id string, result *sdk.CallToolResult) {
	action := arguments["action"]
	switch failed := errorOf(result); {
	case tool == "session" && action == "close" && (failed == nil || sessionGone(failed)):
		b.sessions.remove(id)
	case sessionGone(failed):
		b.sessions.change(id, func(s *held) { s.lost = true })
		if id != "" && id == b.sessions.current().id {
			failed.Hint = "Its page is gone. The next call without session_id opens a new session with the same conditions: navigate again."
			result.Content[0] = failure(failed).Content[0]
		}
	case failed != nil:
	case tool == "session" && action == "open":
		var opened struct{ ID string }
		decodeReply(result, &opened)
		if opened.ID != "" {
			request := decodeArguments[sessionArguments](arguments).OpenRequest
			if site := request.Site(); site.TakeAuth(request.URL) == request.URL && !site.HasCredentials() && !site.IgnoreCertErrors {
				request.URL = "" // Else it says whom they are for.
			}
			request.WaitS = nil
			b.sessions.add(held{id: opened.ID, request: request})
		}
	case tool == "configure" && action == "rules" && arguments["rules"] != nil:
		b.sessions.change(id, func(s *held) { s.request.Rules = decodeArguments[configureArguments](arguments).Rules })
	case tool == "configure" && action == "emulate":
		change := decodeArguments[configureArguments](arguments).Change
		b.sessions.change(id, func(s *held) { s.emulate(change) })
	}
}

func sessionGone(failed *farm.Error) bool {
	return failed != nil && (failed.Code == farm.CodeSessionEnded || failed.Code == farm.CodeSessionNotFound)
}

func refused(failed *farm.Error) bool {
	return failed != nil && slices.Contains([]string{farm.CodeInvalidRequest, farm.CodeInvalidConditions, farm.CodeInvalidURL, farm.CodeInvalidRule, farm.CodeUnknownField}, failed.Code)
}

// decodeArguments reads arguments that the farm has accepted.
func decodeArguments[In any](arguments map[string]any) (in In) {
	data, _ := json.Marshal(arguments)
	_ = farm.DecodeLoose(data, &in)
	return in
}

func (b *bridge) connect(ctx context.Context, c *client.Client) (upstream *sdk.ClientSession, err error) {
	b.connecting.Lock()
	defer b.connecting.Unlock()
	b.locked(func() { upstream = b.upstream })
	if upstream != nil {
		return upstream, nil
	}
	if _, err := c.Presets(ctx); err != nil { // This says best what is wrong with the address or the token.
		return nil, err
	}
	forward := func(ctx context.Context, n *sdk.ProgressNotificationClientRequest) {
		token, _ := n.Params.ProgressToken.(string)
		var req *sdk.CallToolRequest
		b.locked(func() { req = b.calls[token] })
		if req != nil {
			_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
				ProgressToken: req.Params.GetProgressToken(), Progress: n.Params.Progress, Message: n.Params.Message,
			})
		}
	}
	upstream, err = sdk.NewClient(&sdk.Implementation{Name: "slowlane-stdio", Version: farm.Version}, &sdk.ClientOptions{ProgressNotificationHandler: forward}).
		Connect(ctx, &sdk.StreamableClientTransport{Endpoint: c.URL() + "/mcp", HTTPClient: c.HTTP(), DisableStandaloneSSE: true, MaxRetries: -1}, nil)
	if err == nil {
		b.locked(func() { b.upstream = upstream })
	}
	return upstream, err
}

func (b *bridge) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}
