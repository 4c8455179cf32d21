package api

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/internal/wait"
)

// farewell is how long a handler gets to say why it ends, before its connection is cut.
const farewell = time.Second

// connection is a response that can be cut from outside, also once it is a WebSocket.
type connection struct {
	http.ResponseWriter
	upgraded func()

	mu     sync.Mutex
	socket net.Conn
}

func (c *connection) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c *connection) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	socket, buffered, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err == nil {
		c.mu.Lock()
		c.socket = socket
		c.mu.Unlock()
		c.upgraded()
	}
	return socket, buffered, err
}

func (c *connection) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		_ = c.socket.Close()
		return
	}
	control := http.NewResponseController(c.ResponseWriter)
	_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now())
}

// supervise runs a known caller's request, puts it into the activity log, and ends it if its token does.
func (s *Server) supervise(c echo.Context, who access.Identity, rule rule, next echo.HandlerFunc) error {
	ctx, logged := c.Request().Context(), false
	log := func(code string) {
		logged = true
		target, _ := c.Get("target").(string)
		made := path.Base(c.Response().Header().Get("Location"))
		action := fmt.Sprintf("%.10s ", c.Request().Method) + echoParameter.ReplaceAllString(c.Path(), "{$1}")
		s.farm.Activity.Log(ctx, action, cmp.Or(target, c.Param("id"), made), code)
	}
	conn := &connection{ResponseWriter: c.Response().Writer, upgraded: func() { log("") }}
	if c.IsWebSocket() {
		c.Response().Writer = conn
	}
	if who.TokenID != "" {
		defer s.untilRevoked(c, who, conn)()
	}
	err := next(c)
	if revoked := context.Cause(c.Request().Context()); err != nil && farm.HasCode(revoked, farm.CodeUnauthorized) {
		err = revoked
	}
	var failure farm.Error
	if err != nil {
		failure = *asError(err, c)
	}
	_, unrouted := errors.AsType[*echo.HTTPError](err)
	refused := failure.Status == http.StatusUnauthorized || failure.Status == http.StatusForbidden
	// Tools log their own calls. An audit's files are many, and the audit has been logged.
	filing := who.Admin() && strings.HasPrefix(c.Path(), artifactsPath) && c.Request().Header.Get(farm.WorkerHeader) != ""
	acts := c.Request().Method != http.MethodGet && c.Path() != mcpPath && !filing
	routed := !unrouted && c.Path() != ""
	noteworthy := refused || acts || rule.sensitive || c.QueryParams().Has("secrets")
	if routed && noteworthy && !logged {
		failedStep, _ := c.Get("failure").(string)
		log(cmp.Or(failure.Code, failedStep))
	}
	return err
}

// untilRevoked cancels c's request when its token ends, and then cuts a connection that stays.
func (s *Server) untilRevoked(c echo.Context, who access.Identity, conn *connection) (stop func()) {
	request, cancel := context.WithCancelCause(c.Request().Context())
	c.SetRequest(c.Request().WithContext(request))
	serving, served := context.WithCancel(context.WithoutCancel(request))
	var watching sync.WaitGroup
	watching.Go(func() {
		if refusal := s.farm.Tokens.AwaitRevocation(serving, who); refusal != nil {
			cancel(refusal)
			if wait.Sleep(serving, farewell) {
				conn.cut()
			}
		}
	})
	return func() {
		served()
		watching.Wait()
		cancel(nil)
	}
}

// refusals keeps a token that has ended from pushing what it did out of the activity log.
type refusals struct {
	mu     sync.Mutex
	since  time.Time
	logged map[string]bool // the tokens that were refused since then
}

// isNews is true once a minute for each token.
func (r *refusals) isNews(tokenID string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.logged = time.Now(), map[string]bool{}
	}
	news := !r.logged[tokenID]
	r.logged[tokenID] = true
	return news
}

var echoParameter = regexp.MustCompile(`:(\w+)`)

// noteReply keeps, for the activity log, the failure that a reply reports and the id of what a POST has made.
func noteReply(c echo.Context, reply any) {
	if steps, ok := reply.(interface{ Err() error }); ok && steps.Err() != nil {
		c.Set("failure", farm.AsError(steps.Err()).Code)
	}
	v := reflect.Indirect(reflect.ValueOf(reply))
	if c.Param("id") != "" || v.Kind() != reflect.Struct {
		return
	}
	if field, ok := v.Type().FieldByName("ID"); ok {
		if id, err := v.FieldByIndexErr(field.Index); err == nil && id.Kind() == reflect.String {
			c.Set("target", id.String())
		}
	}
}
