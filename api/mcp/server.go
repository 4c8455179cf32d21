// Package mcp offers the farm's use cases as MCP tools, over streamable HTTP
// and, through a bridge, on stdio.
package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
	"slowlane/farm/progress"
	"slowlane/farm/service"
)

const (
	// patience is how long a call may run before it answers with a job. Many
	// clients give up after 60 s.
	patience = 40 * time.Second
	// progressEvery is how often a running call says that it is alive.
	progressEvery = 5 * time.Second
	maxRequest    = 48 << 20 // a 32 MiB upload as base64
	// callJob is the kind of job whose result is a tool's reply.
	callJob = "mcp_call"
)

const instructions = "Slowlane leases fresh headless Chromes under CPU, network and device conditions. " +
	"Open a session, drive it with interact using refs from snapshots, and close it when done."

// A tool is one MCP tool.
type tool struct {
	*sdk.Tool
	run func(ctx context.Context, s *service.Farm, arguments json.RawMessage) (*sdk.CallToolResult, error)
	// usesSession tells, from a call's arguments, whether it acts on a session.
	// On stdio such a call gets a session_id if it has none. Nil means always.
	usesSession func(arguments map[string]any) bool
	// polls tells whether a call only waits for a job, which it does for less
	// than patience, and so must not become a job itself.
	polls func(arguments map[string]any) bool
}

func tools() []tool {
	var all []tool
	for _, some := range [][]tool{sessionTools(), interactTools(), observeTools(), auditTools(), sweepTools(), experimentTools(), monitorTools(), speculateTools()} {
		all = append(all, some...)
	}
	for _, t := range all {
		t.Annotations = annotationsOf(t.Name)
	}
	return all
}

// annotationsOf says what a tool may do. Any tool whose steps reach a real site may change or destroy something there.
func annotationsOf(name string) *sdk.ToolAnnotations {
	switch name {
	case "observe":
		return &sdk.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false)}
	case "configure":
		return &sdk.ToolAnnotations{IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}
	}
	return &sdk.ToolAnnotations{} // which is destructive, by the protocol's default
}

// newTool makes a tool whose arguments are decoded into In.
func newTool[In any](name, description string, shape shape, run func(context.Context, *service.Farm, In) (*sdk.CallToolResult, error)) tool {
	return tool{
		Tool: &sdk.Tool{Name: name, Description: description, InputSchema: schemaFor[In](shape)},
		run: func(ctx context.Context, s *service.Farm, arguments json.RawMessage) (*sdk.CallToolResult, error) {
			var in In
			if err := farm.DecodeLoose(arguments, &in); err != nil {
				return nil, err
			}
			return run(ctx, s, in)
		},
	}
}

func newServer() *sdk.Server {
	return sdk.NewServer(&sdk.Implementation{Name: "slowlane", Version: farm.Version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
}

// Handler serves the tools over streamable HTTP. It keeps no MCP session, so any replica serves any
// call. The caller checks the token, Host and Origin. Links to artifacts are signed with secret.
func Handler(s *service.Farm, secret string) http.Handler {
	server := newServer()
	for _, t := range tools() {
		server.AddTool(t.Tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			ctx, stop := withRequest(access.WithLinks(ctx, secret))
			defer stop()
			result := t.call(ctx, s, req)
			t.logActivity(ctx, s, req, result)
			if takesLinks(req) {
				addLinks(ctx, s, result)
			}
			return result, nil
		})
	}
	return cancellable(s, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: maxRequest, StreamKeepAlive: 15 * time.Second,
	}))
}

func (t tool) call(ctx context.Context, s *service.Farm, req *sdk.CallToolRequest) *sdk.CallToolResult {
	ctx, stop := withProgress(ctx, req)
	defer stop()
	limit := patience
	if t.polls != nil && t.polls(argumentsOf(req)) {
		limit = time.Hour
	}
	result, job, err := job.Within(ctx, s.Jobs, callJob, limit, func(ctx context.Context) (*sdk.CallToolResult, error) {
		return t.run(ctx, s, req.Params.Arguments)
	})
	if job != nil {
		result, err = stillRunning(job)
	}
	if err != nil {
		result = failure(err)
	}
	remindOfConditions(ctx, s, req, result)
	return result
}

// remindOfConditions tells an agent whose session has ended which conditions the next one must be given.
func remindOfConditions(ctx context.Context, s *service.Farm, req *sdk.CallToolRequest, result *sdk.CallToolResult) {
	failed := errorOf(result)
	if failed == nil || failed.Code != farm.CodeSessionEnded {
		return
	}
	id, _ := argumentsOf(req)["session_id"].(string)
	if ended, err := s.Sessions.Get(ctx, id); err == nil && ended.Emulation.Status == emulation.StatusActive {
		failed.Hint = fmt.Sprintf("Its page is gone. Open a new session, and give it the conditions again: they were %s.", ended.Emulation)
		result.Content[0] = failure(failed).Content[0]
	}
}

func argumentsOf(req *sdk.CallToolRequest) map[string]any {
	var arguments map[string]any
	_ = json.Unmarshal(req.Params.Arguments, &arguments) // the tool itself reports bad ones
	return arguments
}

// withProgress sends the client, if it asked, what progress.Report hears,
// and a sign of life in between.
func withProgress(ctx context.Context, req *sdk.CallToolRequest) (_ context.Context, stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return ctx, func() {}
	}
	sending, cancel := context.WithCancel(ctx)
	news := make(chan farm.Progress, 16)
	var sender sync.WaitGroup
	sender.Go(func() {
		last := farm.Progress{Message: "working"}
		for count := 1.0; ; count++ { // MCP wants a number that grows with each notification.
			select {
			case last = <-news:
			case <-time.After(progressEvery):
			case <-sending.Done():
				return
			}
			message := last.Message
			if last.Total > 0 {
				message = fmt.Sprintf("%d/%d %s", last.Done, last.Total, message)
			}
			_ = req.Session.NotifyProgress(sending, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
		}
	})
	return progress.With(ctx, func(p farm.Progress) {
			select {
			case news <- p:
			default:
			}
		}), func() {
			cancel()
			sender.Wait()
		}
}

// text is a reply of plain text.
func text(s string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: s}}}
}

// reply is a use case's result as JSON text. It sets no structuredContent,
// because some clients then drop the content.
func reply[T any](v T, err error) (*sdk.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return text(string(bytes.TrimSpace(out.Bytes()))), nil
}

func failure(err error) *sdk.CallToolResult {
	result, _ := reply(farm.AsError(err), nil) // three strings always encode
	result.IsError = true
	return result
}

// decodeReply reads a reply of JSON into v, and leaves v as it is for any other.
func decodeReply(result *sdk.CallToolResult, v any) {
	if len(result.Content) == 0 {
		return
	}
	if first, ok := result.Content[0].(*sdk.TextContent); ok {
		_ = json.Unmarshal([]byte(first.Text), v)
	}
}

// errorOf returns the error that a reply holds, or nil.
func errorOf(result *sdk.CallToolResult) *farm.Error {
	if !result.IsError {
		return nil
	}
	failed := new(farm.Error)
	decodeReply(result, failed)
	return failed
}

// withNote adds a line for the agent. It goes last, so that a program still finds the reply's JSON first.
func withNote(result *sdk.CallToolResult, note string) *sdk.CallToolResult {
	if note != "" {
		result.Content = append(result.Content, &sdk.TextContent{Text: strings.TrimSpace(note)})
	}
	return result
}

// needSession refuses a call that names no session. Over HTTP none is implied.
func needSession(id string) error {
	if id == "" {
		return farm.Invalid("session_id is missing").WithHint(`Open one with session({"action": "open"}) and pass its id.`)
	}
	return nil
}
