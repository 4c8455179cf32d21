// Package safety tests, from outside the built binary, that nothing is leaked and nothing is lost.
package safety

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

// site serves pages by their path, and notes what it was sent.
type site struct {
	*httptest.Server
	mu   sync.Mutex
	seen strings.Builder
}

func serve(t *testing.T, pages map[string]string) *site {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		fmt.Fprintln(&s.seen, r.Method, r.URL, r.Header, string(body))
		s.mu.Unlock()
		switch r.URL.Path {
		case "/never":
			<-r.Context().Done()
		case "/file.csv":
			w.Header().Set("Content-Disposition", "attachment")
		case "/hop":
			w.Header().Set("Speculation-Rules", `"/rules.json"`)
		case "/rules.json":
			w.Header().Set("Content-Type", "application/speculationrules+json")
		case "/oauth":
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("X-Session-Token", "madeUpReplyHeader")
			w.Header().Set("Set-Cookie", "sid=madeUpCookie")
		}
		_, _ = io.WriteString(w, pages[r.URL.Path])
	}))
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (s *site) saw(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.seen.String(), text)
}

func (s *site) await(t *testing.T, text string) {
	t.Helper()
	ft.Eventually(t, func() error {
		if !s.saw(text) {
			return fmt.Errorf("the site has not seen %s", text)
		}
		return nil
	})
}

// agent talks to slowlane mcp line by line.
type agent struct {
	t      *testing.T
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	lastID int
}

func startAgent(t *testing.T, env ...string) *agent {
	a := &agent{t: t, cmd: exec.Command(ft.Binary(), "mcp")}
	a.cmd.Env, a.cmd.Stderr = ft.Environment(env), os.Stderr
	var err error
	a.in, err = a.cmd.StdinPipe()
	ft.Must(t, err)
	out, err := a.cmd.StdoutPipe()
	ft.Must(t, err)
	a.out = bufio.NewReader(out)
	ft.Must(t, a.cmd.Start())
	t.Cleanup(a.end)
	a.ask(initialize)
	a.send(`{"jsonrpc": "2.0", "method": "notifications/initialized"}`)
	return a
}

const initialize = `{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}`

func toolCall(id int, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, "method": "tools/call", "params": {"name": %q, "arguments": %s}}`, id, tool, arguments)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": %d}}`, id)
}

func (a *agent) end() {
	_ = a.in.Close()
	_ = a.cmd.Wait()
}

func (a *agent) send(line string) {
	_, err := fmt.Fprintln(a.in, line)
	ft.Must(a.t, err)
}

func (a *agent) ask(line string) string {
	a.t.Helper()
	a.send(line)
	reply, err := a.out.ReadString('\n')
	ft.Must(a.t, err)
	return reply
}

// call returns the text of a tool's reply, which must be no error.
func (a *agent) call(tool, format string, args ...any) string {
	a.t.Helper()
	a.lastID++
	var reply struct {
		Result struct {
			IsError bool
			Content []struct{ Text string }
		}
	}
	line := a.ask(toolCall(a.lastID, tool, fmt.Sprintf(format, args...)))
	ft.Must(a.t, json.Unmarshal([]byte(line), &reply))
	if reply.Result.IsError || len(reply.Result.Content) == 0 {
		a.t.Fatalf("%s answered %s", tool, line)
	}
	return reply.Result.Content[0].Text
}
