package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/internal/jsonsize"
)

// defaultMaxBody bounds a request's body unless its operation says otherwise.
const defaultMaxBody = 1 << 20

// none is the request of a route that takes no fields.
type none struct{}

// operation describes a route.
type operation struct {
	Method string
	// Path is written as in OpenAPI: /v1/sessions/{id}.
	Path, ID, Summary string
	// Statuses are those of success. The first, 200 by default, is used unless
	// the handler calls setStatus.
	Statuses []int
	MaxBody  int64
	// Large, if set, names the only fields that may take a body beyond defaultMaxBody.
	Large []string
	// Idempotent marks a route that honours Idempotency-Key.
	Idempotent bool
	// Access says who may call it; by default, any token.
	Access audience
	// Sensitive puts a GET into the activity log, where other methods always go.
	Sensitive bool
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (op operation) inQuery() bool {
	return op.Method == http.MethodGet || op.Method == http.MethodDelete
}

func (op operation) statuses() []int {
	if len(op.Statuses) == 0 {
		return []int{http.StatusOK}
	}
	return op.Statuses
}

// route serves a use case as JSON and describes it in OpenAPI. Requests are
// read by farm.Decode, as on every other interface, so that the errors match.
func route[In, Out any](s *Server, op operation, handle func(echo.Context, In) (Out, error)) {
	rawRoute(s, op, reflect.TypeFor[In](), reflect.TypeFor[Out](), asJSON(op, handle))
}

func asJSON[In, Out any](op operation, handle func(echo.Context, In) (Out, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		var in In
		if err := decodeRequest(c, op, &in); err != nil {
			return err
		}
		out, err := handle(c, in)
		if err != nil {
			return err
		}
		noteReply(c, out)
		status, _ := c.Get("status").(int)
		return writeJSON(c, cmp.Or(status, op.statuses()[0]), out)
	}
}

// rawRoute is route for a handler that reads and writes for itself. A nil in or
// out describes a body of bytes.
func rawRoute(s *Server, op operation, in, out reflect.Type, handle echo.HandlerFunc) {
	path := pathParameter.ReplaceAllString(op.Path, ":$1")
	s.Add(op.Method, path, handle)
	s.rules[op.Method+" "+path] = rule{op.Access, op.Sensitive}
	s.describe(op, in, out)
}

func setStatus(c echo.Context, status int) { c.Set("status", status) }

func idempotencyKey(c echo.Context) string { return c.Request().Header.Get("Idempotency-Key") }

func decodeRequest(c echo.Context, op operation, into any) error {
	if op.inQuery() {
		return farm.DecodeQuery(c.QueryParams(), into)
	}
	if err := farm.DecodeQuery(c.QueryParams(), &none{}); err != nil {
		return farm.AsError(err).WithHint("This call takes its fields as JSON in the body.")
	}
	body, err := readBody(c, cmp.Or(op.MaxBody, defaultMaxBody))
	if err != nil {
		return err
	}
	if len(op.Large) > 0 && len(body) > defaultMaxBody && sizeWithout(body, op.Large) > defaultMaxBody {
		return farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeTooLarge, "the body is over %d bytes, not counting %s", defaultMaxBody, strings.Join(op.Large, ", ")).
			WithHint("Send less in one call.")
	}
	return farm.Decode(body, into)
}

// sizeWithout is the size of a JSON object, less that of some of its fields.
func sizeWithout(body []byte, names []string) int {
	var fields map[string]json.RawMessage
	if jsonsize.Values(body, farm.MaxValues) <= farm.MaxValues {
		_ = json.Unmarshal(body, &fields) // What is no object has no fields to excuse it.
	}
	size := len(body)
	for _, name := range names {
		size -= len(fields[name])
	}
	return size
}

func readBody(c echo.Context, limit int64) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.Response().Writer, c.Request().Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeTooLarge, "the body is over %d bytes", limit).WithHint("Send less in one call.")
	}
	if refusal, ok := errors.AsType[*farm.Error](err); ok {
		return nil, refusal
	}
	if err != nil {
		return nil, farm.Invalid("the body was cut off: %v", err).WithHint("Send it again.")
	}
	return body, nil
}

func writeJSON(c echo.Context, status int, v any) error {
	c.Response().Header().Set("Content-Type", "application/json")
	c.Response().WriteHeader(status)
	out := json.NewEncoder(c.Response())
	out.SetEscapeHTML(false) // URLs stay fit to paste; nosniff keeps the reply from being HTML
	return out.Encode(v)
}

func newOpenAPI() *huma.OpenAPI {
	return &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Slowlane", Version: farm.Version, Description: "A farm of throttled, single-use Chromes."},
		Components: &huma.Components{
			Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
			SecuritySchemes: map[string]*huma.SecurityScheme{
				"token": {Type: "http", Scheme: "bearer"},
				"key":   {Type: "apiKey", In: "header", Name: keyHeader, Description: "A key of the session in the path, or else in ?session_id="},
			},
		},
		Security: []map[string][]string{{"token": {}}},
	}
}

// schemaName keeps types of different packages apart.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	prefix := map[string]string{
		"slowlane/emulation": "Emulation", "slowlane/farm/recording": "Recording", "slowlane/farm/experiment": "Experiment", "slowlane/farm/monitor": "Monitor",
	}[t.PkgPath()]
	return prefix + strings.TrimPrefix(name, prefix)
}

func (s *Server) describe(op operation, in, out reflect.Type) {
	schemas := s.openAPI.Components.Schemas
	content := func(t reflect.Type, hint string) map[string]*huma.MediaType {
		if t == nil {
			return map[string]*huma.MediaType{"application/octet-stream": {}}
		}
		return map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(t, true, op.ID+hint)}}
	}
	o := &huma.Operation{
		Method: op.Method, Path: op.Path, OperationID: op.ID, Summary: op.Summary,
		Responses: map[string]*huma.Response{"default": {Description: "An error", Content: content(reflect.TypeFor[farm.Error](), "")}},
	}
	switch op.Access {
	case byAnyone:
		o.Security = []map[string][]string{{}}
	case bySessionKey, byViewKey:
		o.Security = []map[string][]string{{"token": {}}, {"key": {}}}
	case byAdmin:
		o.Description = "Takes the admin's token."
	}
	for _, status := range op.statuses() {
		o.Responses[strconv.Itoa(status)] = &huma.Response{Description: http.StatusText(status), Content: content(out, "Reply")}
	}
	text := &huma.Schema{Type: huma.TypeString}
	inPath := map[string]bool{}
	for _, match := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		inPath[match[1]] = true
		o.Parameters = append(o.Parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: text})
	}
	if op.Idempotent {
		o.Parameters = append(o.Parameters, &huma.Param{Name: "Idempotency-Key", In: "header", Schema: text, Description: "Repeating a call with the same key does it only once"})
	}
	switch {
	case in == reflect.TypeFor[none]():
	case op.inQuery() && in != nil:
		for _, f := range farm.Fields(in) {
			if !inPath[f.Name] {
				o.Parameters = append(o.Parameters, &huma.Param{Name: f.Name, In: "query", Description: f.Doc, Schema: schemas.Schema(f.Type, true, f.Name)})
			}
		}
	case !op.inQuery():
		o.RequestBody = &huma.RequestBody{Content: content(in, "Request")}
	}
	s.openAPI.AddOperation(o)
}

// fileRoute is route for a POST whose body is a file and whose fields are in the query.
func fileRoute[In, Out any](s *Server, op operation, handle func(echo.Context, In) (Out, error)) {
	op.Method, op.Statuses, op.Idempotent = http.MethodPost, []int{http.StatusCreated}, true
	rawRoute(s, op, nil, reflect.TypeFor[Out](), func(c echo.Context) error {
		var in In
		if err := farm.DecodeQuery(c.QueryParams(), &in); err != nil {
			return err
		}
		if strings.HasPrefix(c.Request().Header.Get("Content-Type"), "multipart/form-data") {
			return farm.Invalid("the body is a form, and must be the file itself").WithHint("With curl, use --data-binary @FILE.")
		}
		out, err := handle(c, in)
		if err != nil {
			return err
		}
		noteReply(c, out)
		return writeJSON(c, http.StatusCreated, out)
	})
	described := s.openAPI.Paths[op.Path].Post
	for _, f := range farm.Fields(reflect.TypeFor[In]()) {
		described.Parameters = append(described.Parameters, &huma.Param{Name: f.Name, In: "query", Description: f.Doc, Schema: &huma.Schema{Type: huma.TypeString}})
	}
}

// deleted answers a DELETE.
type deleted struct {
	ID string `json:"deleted" doc:"The id of what is now gone"`
}
