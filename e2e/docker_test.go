//go:build docker

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func dockerCLI(t *testing.T, args ...string) string {
	t.Helper()
	r := ft.Run(t, nil, "docker", args...)
	if r.Code != 0 {
		t.Fatalf("docker %v: %s", args, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

// dockerNet is a network that a test has made for its containers.
type dockerNet struct {
	backend
	gateway string
}

func newDockerNet(t *testing.T) dockerNet {
	image, name := os.Getenv("SLOWLANE_TEST_IMAGE"), farm.NewID("slowlane-test")
	if image == "" {
		t.Fatal("run this under scripts/with-docker.sh")
	}
	dockerCLI(t, "network", "create", name)
	t.Cleanup(func() { _ = exec.Command("docker", "network", "rm", name).Run() })
	containers := func(*ft.Farm) []string {
		return strings.Fields(dockerCLI(t, "ps", "--all", "--quiet", "--filter", "network="+name))
	}
	gateway := dockerCLI(t, "network", "inspect", "--format", "{{(index .IPAM.Config 0).Gateway}}", name)
	return dockerNet{
		gateway: gateway,
		backend: backend{
			flags: []string{"--driver", "docker", "--image", image, "--docker-network", name, "--allow-net", gateway}, leftovers: containers,
			signal: func(f *ft.Farm, text string, s syscall.Signal) {
				for _, id := range containers(f) {
					signalContainer(t, id, text, s)
				}
			},
		},
	}
}

// signalContainer signals those of a container's processes whose command line has text.
func signalContainer(t *testing.T, id, text string, s syscall.Signal) {
	if text == agentMain {
		dockerCLI(t, "kill", "--signal", strconv.Itoa(int(s)), id)
		return
	}
	// The container may end under this command, so its outcome says nothing.
	ft.Run(t, nil, "docker", "exec", id, "sh", "-c",
		`for p in /proc/[0-9]*; do [ ${p#/proc/} != $$ ] && grep -qa -e "$0" $p/cmdline && kill -$1 ${p#/proc/}; done`, text, strconv.Itoa(int(s)))
}

// serve serves h where the network's containers reach it, and returns its URL.
func (n dockerNet) serve(t *testing.T, h http.Handler) string {
	listener, err := net.Listen("tcp", net.JoinHostPort(n.gateway, "0"))
	ft.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// dockerFarm is slowlane up on the docker driver.
func dockerFarm(t *testing.T, flags ...string) (*ft.Farm, dockerNet) {
	n := newDockerNet(t)
	return ft.Up(t, n.with(flags...)...), n
}

func TestDockerServesRealClientsInASandbox(t *testing.T) {
	f, n := dockerFarm(t)
	if h, err := f.Health(t.Context()); err != nil || !h.Workers[0].Sandbox || h.Workers[0].Driver != "docker" {
		t.Errorf("health is %+v, %v", h, err)
	}
	checkRealClients(t, f, n.serve(t, leaseSite()))

	t.Run("and keeps them from each other", func(t *testing.T) {
		s := f.Lease(`{}`)
		for _, id := range n.leftovers(f) {
			// The last lease's container may go under this command.
			addr := strings.TrimSpace(ft.Run(t, nil, "docker", "inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", id).Stdout)
			if addr != "" {
				wantText(t, "a lease agent", visit(t, f, s.ID, "http://"+addr+":7701/"), "a port of a lease")
				wantText(t, "a container", visit(t, f, s.ID, "http://"+addr+":8080/"), "a private address", "--allow-net "+addr)
			}
		}
		wantText(t, "its own loopback", visit(t, f, s.ID, "http://localhost:8080/"), "a loopback address")
	})
}

func TestDockerEndingsLeaveNothing(t *testing.T) { checkEndings(t, newDockerNet(t).backend) }

func TestDockerLeaseEndsOnTimeWithNoWorkerAndNoRedis(t *testing.T) {
	t.Parallel()
	checkKilledWorker(t, newDockerNet(t).backend)
}

func TestDockerReachesATeamsSites(t *testing.T) {
	f, n := dockerFarm(t)
	m := newTeam(t, f, "")
	t.Run("a guarded one", func(t *testing.T) { checkGuardedSite(t, m.in(t), n.gateway) })
	t.Run("a dev server", func(t *testing.T) { checkDevServer(t, m.in(t)) })
	t.Run("with its own tools", func(t *testing.T) { checkConnectedClients(t, f, m.env, serveLeaseSite(t)) })
}
