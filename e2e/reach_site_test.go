package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
)

const (
	stagingPassword = "madeUp-Passw0rd"
	// allAnswered is what the page in testdata/reach shows once every source has reached its site.
	allAnswered = "Answers: ok ok ok ok ok ok"
)

// stagingSite serves testdata/reach, and keeps what it was asked.
type stagingSite struct {
	*httptest.Server
	port string
	// guarded wants stagingPassword.
	guarded bool
	// held gets a value when /held is asked for, which is never answered.
	held chan struct{}

	mu   sync.Mutex
	seen []*http.Request
}

// serveStaging listens at an address. With a certificate it speaks HTTP/2, and wants a password.
func serveStaging(t *testing.T, address string, certificate ...tls.Certificate) *stagingSite {
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	ft.Must(t, err)
	s := &stagingSite{guarded: len(certificate) > 0, held: make(chan struct{}, 100)}
	_, s.port, _ = net.SplitHostPort(listener.Addr().String())
	s.Server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)}}
	if s.guarded {
		s.EnableHTTP2, s.TLS = true, &tls.Config{Certificates: certificate, NextProtos: []string{"h2", "http/1.1"}}
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (s *stagingSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.seen = append(s.seen, r)
	s.mu.Unlock()
	switch _, password, _ := r.BasicAuth(); {
	case r.URL.Path == "/third-party" || r.URL.Path == "/robots.txt":
	case s.guarded && password != stagingPassword:
		w.Header().Set("WWW-Authenticate", `Basic realm="staging"`)
		http.Error(w, "Who is there?", http.StatusUnauthorized)
	case strings.HasPrefix(r.URL.Path, "/from-"):
		fmt.Fprint(w, "ok")
	case r.URL.Path == "/sitemap.xml":
		fmt.Fprintf(w, "%s://%s/next.html", map[bool]string{true: "https", false: "http"}[s.guarded], r.Host)
	case r.URL.Path == "/held":
		s.held <- struct{}{}
		<-r.Context().Done()
	case r.URL.Path == "/socket":
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			_ = socket.Write(r.Context(), websocket.MessageText, []byte("ok"))
			<-socket.CloseRead(r.Context()).Done()
		}
	default:
		w.Header().Set("Cache-Control", "max-age=600")
		http.FileServer(http.Dir("testdata/reach")).ServeHTTP(w, r)
	}
}

// take returns the requests so far, and forgets them.
func (s *stagingSite) take() (seen []*http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, s.seen = s.seen, nil
	return seen
}

func countPath(requests []*http.Request, path string) (n int) {
	for _, r := range requests {
		if r.URL.Path == path {
			n++
		}
	}
	return n
}

// team is a farm as a token of one owner sees it.
type team struct {
	*client.Client
	t   *testing.T
	env []string
}

func newTeam(t *testing.T, f *ft.Farm, request string) team {
	var req farm.TokenRequest
	ft.Must(t, farm.Decode([]byte(cmp.Or(request, `{"owner": "shop", "allow_emulation": true}`)), &req))
	token := mustGet(f.CreateToken(t.Context(), req))(t)
	return team{mustGet(client.New(f.URL(), token.Secret))(t), t, append(f.Env(), "SLOWLANE_TOKEN="+token.Secret)}
}

// in is the same team within a subtest.
func (m team) in(t *testing.T) team { return team{m.Client, t, m.env} }

func (m team) cli(args ...string) ft.Result { return ft.Run(m.t, m.env, ft.Binary(), args...) }

// open takes a request as JSON. The session ends with the test.
func (m team) open(request string, args ...any) (farm.Session, error) {
	req := farm.OpenRequest{WaitS: new(ft.Patience.Seconds())}
	ft.Must(m.t, farm.Decode(fmt.Appendf(nil, request, args...), &req))
	s, err := m.Open(m.t.Context(), req)
	m.t.Cleanup(func() { _, _ = m.Release(context.Background(), s.ID) })
	return s, err
}

// do takes steps as actions and values in turn, and returns the last value or else the error.
func (m team) do(session string, steps ...string) string {
	var req farm.StepsRequest
	for pair := range slices.Chunk(steps, 2) {
		req.Steps = append(req.Steps, farm.Step{Action: pair[0], Value: farm.StepValue(pair[1])})
	}
	reply, err := m.Steps(m.t.Context(), session, req)
	if err != nil {
		return err.Error() + " " + farm.AsError(err).Hint
	}
	return fmt.Sprint(reply.Results[len(reply.Results)-1].Value)
}

// audit takes a request as JSON.
func (m team) audit(request string, args ...any) (farm.Audit, error) {
	var req farm.StartAuditRequest
	ft.Must(m.t, farm.Decode(fmt.Appendf(nil, request, args...), &req))
	return m.RunAudit(m.t.Context(), req, func(farm.Progress) {})
}

func tempFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	ft.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// unthrottled are the flags, and unthrottledJSON the fields, of a run that takes no longer than it must.
var unthrottled = []string{"--network", "No Throttle", "--cpu-rate", "1"}

const unthrottledJSON = `"network": "No Throttle", "cpu_rate": 1`
