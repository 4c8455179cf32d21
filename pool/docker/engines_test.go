package docker

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"slowlane/farm"
	"slowlane/images"
	ft "slowlane/internal/farmtest"
	"slowlane/pool"
)

// standIn answers as the engines do that a test machine lacks. It holds one container.
type standIn struct {
	// podman takes seccomp= for a path, refuses host-gateway, and has a new id at each call.
	podman bool
	// ports is what each inspection shows of the agent's port. The last stays.
	ports    []string
	exited   bool
	warnings []string
	discard  func(*container.HostConfig)

	host    container.HostConfig
	profile string
}

const published = `[{"HostIp": "127.0.0.1", "HostPort": "4242"}]`

func (e *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch call := path.Base(r.URL.Path); {
	case call == "version" && e.podman:
		fmt.Fprint(w, `{"Components": [{"Name": "Podman Engine"}]}`)
	case call == "info" && e.podman:
		fmt.Fprintf(w, `{"ID": %q, "Name": "box"}`, farm.NewID("id"))
	case call == "create":
		e.create(w, r)
	case call == "json" && strings.Contains(r.URL.Path, "/containers/"):
		host, _ := json.Marshal(e.host)
		fmt.Fprintf(w, `{"State": {"Running": %t}, "HostConfig": %s, "NetworkSettings": {"Ports": {"7701/tcp": %s}, "Networks": {"bridge": {"IPAddress": "127.0.0.2"}}}}`,
			!e.exited, host, e.ports[0])
		e.ports = e.ports[min(1, len(e.ports)-1):]
	default:
		fmt.Fprint(w, `{}`)
	}
}

func (e *standIn) create(w http.ResponseWriter, r *http.Request) {
	var request container.CreateRequest
	_ = json.NewDecoder(r.Body).Decode(&request)
	e.host = *request.HostConfig
	e.profile = strings.TrimPrefix(e.host.SecurityOpt[1], "seccomp=")
	if e.podman {
		content, err := os.ReadFile(e.profile)
		if err != nil || len(e.host.ExtraHosts) > 0 {
			http.Error(w, "opening seccomp profile failed, or invalid IP address in add-host", http.StatusInternalServerError)
			return
		}
		e.profile = string(content)
	}
	if e.discard != nil {
		e.discard(&e.host)
	}
	_ = json.NewEncoder(w).Encode(container.CreateResponse{ID: "one", Warnings: e.warnings})
}

// listen serves e, and returns its address in the form of DOCKER_HOST.
func (e *standIn) listen(t *testing.T) string {
	socket := filepath.Join(ft.TempDir(t), "sock")
	listener, err := net.Listen("unix", socket)
	ft.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: e}}
	server.Start()
	t.Cleanup(server.Close)
	return "unix://" + socket
}

func (e *standIn) driver(t *testing.T, c Config) *Driver {
	t.Setenv("DOCKER_HOST", e.listen(t))
	d, err := New(c)
	ft.Must(t, err)
	t.Cleanup(func() { ft.Must(t, d.Close()) })
	return d
}

func TestAPortThatIsPublishedLateIsWaitedFor(t *testing.T) {
	late := &standIn{ports: []string{`null`, `[]`, `[{"HostPort": ""}]`, `[{"HostPort": "0"}]`, published}}
	if addr, err := late.driver(t, Config{}).Start(t.Context(), pool.Spec{}); addr != "127.0.0.1:4242" {
		t.Errorf("got %q, %v", addr, err)
	}
	dead := &standIn{ports: []string{`null`}, exited: true}
	if _, err := dead.driver(t, Config{}).Start(t.Context(), pool.Spec{}); !farm.HasCode(err, "start_failed") || !strings.Contains(err.Error(), "exited") {
		t.Errorf("a container that exited gave %v", err)
	}
}

func TestALimitThatTheEngineDiscardsIsRefused(t *testing.T) {
	const warning = "Your kernel does not support it. Limitation discarded."
	for limit, discard := range map[string]func(*container.HostConfig){
		"memory":  func(h *container.HostConfig) { h.Memory = 0 },
		"process": func(h *container.HostConfig) { h.PidsLimit = nil },
	} {
		e := &standIn{ports: []string{published}, warnings: []string{warning}, discard: discard}
		_, err := e.driver(t, Config{}).Start(t.Context(), pool.Spec{})
		if !farm.HasCode(err, "limit_unsupported") || !strings.Contains(err.Error(), limit) || !strings.Contains(err.Error(), warning) {
			t.Errorf("without a %s limit: %v", limit, err)
		}
	}
}

func TestOtherWarningsAreLoggedOnce(t *testing.T) {
	var log strings.Builder
	e := &standIn{ports: []string{published}, warnings: []string{"IPv4 forwarding is disabled."}}
	d := e.driver(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for range 2 {
		_, err := d.Start(t.Context(), pool.Spec{})
		ft.Must(t, err)
	}
	if strings.Count(log.String(), e.warnings[0]) != 1 {
		t.Errorf("the log is %q", log.String())
	}
}

func TestEachEngineGetsTheSeccompProfileInItsOwnForm(t *testing.T) {
	temp := ft.TempDir(t)
	for _, podman := range []bool{false, true} {
		e := &standIn{podman: podman, ports: []string{published}}
		d := e.driver(t, Config{})
		t.Run(fmt.Sprint("podman=", podman), func(t *testing.T) {
			t.Setenv("TMPDIR", temp)
			_, err := d.Start(t.Context(), pool.Spec{})
			if left, _ := os.ReadDir(temp); err != nil || e.profile != images.Seccomp || len(left) > 0 {
				t.Errorf("got %v, the profile %.40q, and the files %v", err, e.profile, left)
			}
		})
	}
}

func TestWorkersOnOnePodmanShareABackend(t *testing.T) {
	d := (&standIn{podman: true}).driver(t, Config{})
	first, err := d.Describe(t.Context())
	ft.Must(t, err)
	if second, _ := d.Describe(t.Context()); first != second {
		t.Errorf("%v is not %v, so neither would adopt the other's leases", first, second)
	}
}

func TestTheEngineIsThatOfTheCurrentContext(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	for name, host := range map[string]string{"colima": "unix://" + dir + "/colima.sock", "rootless": "unix://" + dir + "/rootless.sock", "far": "ssh://127.0.0.1"} {
		meta := filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))))
		ft.Must(t, os.MkdirAll(meta, 0o700))
		ft.Must(t, os.WriteFile(filepath.Join(meta, "meta.json"), fmt.Appendf(nil, `{"Name": %q, "Endpoints": {"docker": {"Host": %q}}}`, name, host), 0o600))
	}
	for _, c := range []struct{ config, context, host, want string }{
		{config: `{"currentContext": "colima"}`, want: "colima.sock"},
		{config: "\ufeff" + `{"currentContext": "colima"}`, want: "colima.sock"},
		{config: `{"currentContext": "colima"}`, context: "rootless", want: "rootless.sock"},
		{config: `{"currentContext": "colima"}`, context: "default", want: "/var/run/docker.sock"},
		{config: `{"currentContext": "colima"}`, host: "unix://" + dir + "/named.sock", want: "named.sock"},
		{config: ``, want: "/var/run/docker.sock"},
		{config: `{`, want: "config.json"},
		{context: "gone", want: `context "gone"`},
		{context: "far", want: "not a socket"},
	} {
		ft.Must(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(c.config), 0o600))
		t.Setenv("DOCKER_CONTEXT", c.context)
		t.Setenv("DOCKER_HOST", c.host)
		d, err := New(Config{}) // which dials nothing
		got := fmt.Sprint(err)
		if err == nil {
			got = d.engine.DaemonHost()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}
