package client

import (
	"context"
	"net/http"
	"net/url"

	"slowlane/emulation"
	"slowlane/farm"
)

func sessionPath(id string) string { return "/v1/sessions/" + url.PathEscape(id) }

// Open asks for a session. It may still be queued when req.WaitS has passed.
func (c *Client) Open(ctx context.Context, req farm.OpenRequest) (farm.Session, error) {
	return call[farm.Session](ctx, c, http.MethodPost, "/v1/sessions", req)
}

// Session reads a session, also for a day after it has ended.
func (c *Client) Session(ctx context.Context, id string) (farm.Session, error) {
	return call[farm.Session](ctx, c, http.MethodGet, sessionPath(id), nil)
}

// Sessions reads a page of sessions, newest first.
func (c *Client) Sessions(ctx context.Context, req farm.ListRequest) (farm.SessionList, error) {
	return call[farm.SessionList](ctx, c, http.MethodGet, "/v1/sessions", req)
}

// Extend adds to a session's life.
func (c *Client) Extend(ctx context.Context, id string, req farm.ExtendRequest) (farm.Session, error) {
	return call[farm.Session](ctx, c, http.MethodPost, sessionPath(id)+"/extend", req)
}

// Release ends a session.
func (c *Client) Release(ctx context.Context, id string) (farm.Session, error) {
	return call[farm.Session](ctx, c, http.MethodDelete, sessionPath(id), nil)
}

// Emulation reads the conditions in force.
func (c *Client) Emulation(ctx context.Context, id string, req farm.TabRequest) (emulation.Report, error) {
	return call[emulation.Report](ctx, c, http.MethodGet, sessionPath(id)+"/emulation", req)
}

// Emulate changes or resets conditions, and returns what is then in force.
func (c *Client) Emulate(ctx context.Context, id string, change emulation.Change) (emulation.Report, error) {
	return call[emulation.Report](ctx, c, http.MethodPatch, sessionPath(id)+"/emulation", change)
}

// Rules reads what a session's rules have done.
func (c *Client) Rules(ctx context.Context, id string) (farm.RulesReply, error) {
	return call[farm.RulesReply](ctx, c, http.MethodGet, sessionPath(id)+"/rules", nil)
}

// SetRules replaces a session's rules.
func (c *Client) SetRules(ctx context.Context, id string, rules ...farm.Rule) (farm.RulesReply, error) {
	return call[farm.RulesReply](ctx, c, http.MethodPut, sessionPath(id)+"/rules", farm.RulesRequest{Rules: append([]farm.Rule{}, rules...)})
}
