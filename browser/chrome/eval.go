package chrome

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
)

// World is a place in which scripts run: a target's main world, or an isolated one.
type World struct {
	session *Session
	// ID is 0 for the main world.
	ID runtime.ExecutionContextID
}

// MainWorld is where the target's own scripts run, in whichever document it has at the time.
func (s *Session) MainWorld() World { return World{session: s} }

// IsolatedWorld returns a world that shares a frame's DOM, but none of its variables or prototypes.
// A document has one world of each name, which ends with it.
func (s *Session) IsolatedWorld(ctx context.Context, frame cdp.FrameID, name string) (World, error) {
	created, err := cdp.Call(ctx, s, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: frame, WorldName: name})
	if err != nil {
		return World{}, err
	}
	return World{session: s, ID: created.ExecutionContextID}, nil
}

// Object refers to an object that stays in its page. The zero Object is undefined.
type Object struct {
	ID runtime.RemoteObjectID
}

// ObjectOf refers to an object that another command has returned, which may be nil.
func ObjectOf(remote *runtime.RemoteObject) Object {
	if remote == nil {
		return Object{}
	}
	return Object{remote.ObjectID}
}

// Script is what Eval runs: an Expression or a Function.
type Script struct {
	Expression string
	// Timeout, if set, has Chrome stop an Expression that runs for longer.
	Timeout time.Duration

	// Function is the source of a function, which is called on This with Args.
	// In the main world it needs a This.
	Function string
	This     Object
	// Args are passed as JSON, except that an Object is passed by reference.
	Args []any

	// NoAwait takes the value as it is, even if it is a promise.
	NoAwait bool
	// Silent keeps what the script throws or logs from the console and from debuggers.
	Silent bool
	// UserGesture lets the script do what needs a click, such as opening a popup.
	UserGesture bool
	// Group names the group that holds an Object result, until Runtime.releaseObjectGroup.
	Group string
}

// Exception is the error of a script that threw.
type Exception struct {
	Details *runtime.ExceptionDetails
}

// Thrown is the value that was thrown. It is never nil.
func (e *Exception) Thrown() *runtime.RemoteObject {
	return cmp.Or(e.Details.Exception, &runtime.RemoteObject{Description: e.Details.Text})
}

// Error is the first line of the exception. The page chooses it, and so its length.
func (e *Exception) Error() string {
	line, _, _ := strings.Cut(cmp.Or(e.Thrown().Description, e.Details.Text), "\n")
	return line
}

// Eval runs a script, awaits its value, and stores that according to the type of result:
//
//	nil            nothing
//	*Object        a reference, which is zero if the value is no object
//	*jsonv2.Value  its JSON, which is empty for undefined
//	any other      as encoding/json does; undefined is an error
//
// A script that throws gives an *Exception.
func (w World) Eval(ctx context.Context, script Script, result any) error {
	_, byReference := result.(*Object)
	method, params := w.command(script, !byReference)
	var reply runtime.EvaluateResult // Runtime.callFunctionOn answers alike.
	if err := w.session.Call(ctx, method, params, &reply); err != nil {
		return err
	}
	if reply.ExceptionDetails != nil {
		return &Exception{reply.ExceptionDetails}
	}
	value := cmp.Or(reply.Result, &runtime.RemoteObject{})
	switch result := result.(type) {
	case nil:
	case *Object:
		*result = ObjectOf(value)
	case *jsonv2.Value:
		*result = value.Value
	default:
		return json.Unmarshal(value.Value, result)
	}
	return nil
}

// functionCall has arguments of its own, because runtime.CallArgument would turn "", null, [] and {} into undefined.
type functionCall struct {
	runtime.CallFunctionOnParams
	Arguments []any `json:"arguments"`
}

type valueArgument struct {
	Value any `json:"value"`
}

// command returns the command that runs a script in w.
func (w World) command(s Script, byValue bool) (method string, params any) {
	if s.Function == "" {
		return runtime.CommandEvaluate, runtime.EvaluateParams{
			Expression:    s.Expression,
			ContextID:     w.ID,
			Timeout:       runtime.TimeDelta(s.Timeout.Milliseconds()),
			ReturnByValue: &byValue,
			AwaitPromise:  new(!s.NoAwait),
			Silent:        &s.Silent,
			UserGesture:   &s.UserGesture,
			ObjectGroup:   s.Group,
		}
	}
	call := functionCall{CallFunctionOnParams: runtime.CallFunctionOnParams{
		FunctionDeclaration: s.Function,
		ObjectID:            s.This.ID,
		ReturnByValue:       &byValue,
		AwaitPromise:        new(!s.NoAwait),
		Silent:              &s.Silent,
		UserGesture:         &s.UserGesture,
		ObjectGroup:         s.Group,
	}}
	if s.This.ID == "" { // An object implies its world, and Chrome refuses to be told both.
		call.ExecutionContextID = w.ID
	}
	for _, arg := range s.Args {
		if object, ok := arg.(Object); ok {
			call.Arguments = append(call.Arguments, runtime.CallArgument{ObjectID: object.ID})
		} else {
			call.Arguments = append(call.Arguments, valueArgument{arg})
		}
	}
	return runtime.CommandCallFunctionOn, call
}
