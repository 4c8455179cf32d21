package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/client"
)

// bridge passes the calls of one stdio client to a farm's /mcp. What it adds is
// the default session, and the release of its sessions at the end.
type bridge struct {
	reach func() (*client.Client, error)

	// opening lets concurrent first calls share one session. It is taken before mu.
	opening sync.Mutex

	mu       sync.Mutex
	upstream *sdk.ClientSession
	opened   []string                        // the last is the default
	calls    map[string]*sdk.CallToolRequest // by the progress token that we gave them
}

// ServeStdio serves MCP on stdin and stdout until they close or ctx ends. reach
// returns the farm, and is called for each call; its error goes to the agent.
func ServeStdio(ctx context.Context, reach func() (*client.Client, error)) error {
	b := &bridge{reach: reach, calls: map[string]*sdk.CallToolRequest{}}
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
	err := server.Run(ctx, &sdk.StdioTransport{MaxLineLength: maxRequest})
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
	opened, upstream := b.opened, b.upstream
	b.mu.Unlock()
	if upstream != nil {
		_ = upstream.Close()
	}
	if len(opened) == 0 {
		return
	}
	if c, err := b.reach(); err == nil {
		var releasing sync.WaitGroup
		for _, id := range opened {
			releasing.Go(func() { _, _ = c.Release(ctx, id) })
		}
		releasing.Wait()
	}
}

func (b *bridge) call(ctx context.Context, t tool, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	c, err := b.reach()
	if err != nil {
		return nil, err
	}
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
	id, _ := arguments["session_id"].(string)
	fresh := false
	if id == "" && (t.usesSession == nil || t.usesSession(arguments)) {
		if id, fresh, err = b.defaultSession(ctx, c, t.Name != "session"); err != nil {
			return nil, err
		}
		arguments["session_id"], params.Arguments = id, arguments
	}
	if req.Params.GetProgressToken() != nil {
		token := farm.NewID("call")
		params.SetProgressToken(token)
		b.locked(func() { b.calls[token] = req })
		defer b.locked(func() { delete(b.calls, token) })
	}
	result, err := upstream.CallTool(ctx, params)
	if err != nil && ctx.Err() != nil { // The connection is sound, and other calls share it.
		return nil, context.Cause(ctx)
	}
	if err != nil {
		b.locked(func() { b.upstream = nil }) // The next call connects afresh.
		_ = upstream.Close()
		return nil, farm.Errorf(http.StatusBadGateway, "farm_unreachable", "the farm did not answer: %v", err).WithHint("Check that it is running, and try again.")
	}
	b.learn(ctx, c, t.Name, arguments["action"], id, fresh, result)
	return &sdk.CallToolResult{Content: result.Content, IsError: result.IsError}, nil
}

// learn follows, from a call's reply, which sessions this process holds.
func (b *bridge) learn(ctx context.Context, c *client.Client, tool string, action any, id string, fresh bool, result *sdk.CallToolResult) {
	var said struct{ ID, Error string }
	if len(result.Content) > 0 && (result.IsError || tool == "session") {
		if first, ok := result.Content[0].(*sdk.TextContent); ok {
			_ = json.Unmarshal([]byte(first.Text), &said)
		}
	}
	refused := slices.Contains([]string{"invalid_request", "invalid_conditions", "invalid_url", "unknown_field"}, said.Error)
	if fresh && refused { // A refused call changes nothing, so it opens nothing either.
		_, _ = c.Release(ctx, id)
	}
	b.locked(func() {
		switch {
		case tool == "session" && action == "open" && said.ID != "":
			b.opened = append(b.opened, said.ID)
		case tool == "session" && action == "close" && !result.IsError, fresh && refused, said.Error == "session_ended", said.Error == "session_not_found":
			b.opened = slices.DeleteFunc(b.opened, func(opened string) bool { return opened == id })
		}
	})
}

// defaultSession returns the session opened last, opening one if there is none and mayOpen.
func (b *bridge) defaultSession(ctx context.Context, c *client.Client, mayOpen bool) (id string, fresh bool, err error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	b.locked(func() {
		if len(b.opened) > 0 {
			id = b.opened[len(b.opened)-1]
		}
	})
	if id != "" || !mayOpen {
		return id, false, nil
	}
	session, err := c.Open(ctx, farm.OpenRequest{})
	if err != nil {
		return "", false, err
	}
	b.locked(func() { b.opened = append(b.opened, session.ID) })
	return session.ID, true, nil
}

func (b *bridge) connect(ctx context.Context, c *client.Client) (upstream *sdk.ClientSession, err error) {
	b.opening.Lock()
	defer b.opening.Unlock()
	if b.locked(func() { upstream = b.upstream }); upstream != nil {
		return upstream, nil
	}
	if _, err := c.Presets(ctx); err != nil { // This says best what is wrong with the address or the token.
		return nil, err
	}
	forward := func(ctx context.Context, n *sdk.ProgressNotificationClientRequest) {
		token, _ := n.Params.ProgressToken.(string)
		var req *sdk.CallToolRequest
		if b.locked(func() { req = b.calls[token] }); req != nil {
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
