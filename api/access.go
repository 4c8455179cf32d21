package api

import "github.com/labstack/echo/v4"

// audience says who may call a route. Each level from byToken on admits those
// before it too. A route that declares nothing takes a token.
type audience int

const (
	byAdmin audience = iota - 1
	byToken
	// bySessionKey admits the key of the session that the path names as {id}.
	bySessionKey
	// byViewKey admits that session's view key too.
	byViewKey
	// byAnyone is for what tells nothing of the farm: probes and static files.
	byAnyone
)

// rule is what a route declares about its callers.
type rule struct {
	access audience
	// sensitive puts a GET into the activity log, where other methods always go.
	sensitive bool
}

// handle adds a route that OpenAPI does not describe. path is written as for Echo.
func (s *Server) handle(method, path string, who audience, handler echo.HandlerFunc) {
	s.Add(method, path, handler)
	s.rules[method+" "+path] = rule{access: who}
}

func (s *Server) ruleOf(c echo.Context) rule {
	if s.wantsHome(c) {
		return rule{access: byAnyone}
	}
	return s.rules[c.Request().Method+" "+c.Path()]
}
