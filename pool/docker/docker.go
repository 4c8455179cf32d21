// Package docker runs each lease agent in a locked-down container of its own.
package docker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/nat"

	"slowlane/farm"
	"slowlane/internal/wait"
	"slowlane/pool"
)

// Labels on every container.
const (
	LabelFarm   = "slowlane.farm"
	labelAgent  = "slowlane.agent"
	labelWorker = "slowlane.worker"
)

// Defaults and limits of a container.
const (
	DefaultImage    = "slowlane-browser"
	DefaultMemoryMB = 2048
	maxProcesses    = 2048 // threads count too
	agentPort       = nat.Port("7701/tcp")
	// addressWithin is how long a running container may be without an address. Docker Desktop publishes ports late.
	addressWithin = 15 * time.Second
)

// Config describes the driver. The engine is the one that the docker command would use.
type Config struct {
	FarmID string
	Image  string
	// Network, if set, is joined by the containers, which are then reached at
	// their own addresses. Otherwise each gets a port on the host's loopback.
	Network string
	// MemoryMB limits each container, its files included.
	MemoryMB int
	// Args are added to the agent's command line.
	Args   []string
	Logger *slog.Logger
}

// Driver implements pool.Driver.
type Driver struct {
	Config
	engine *client.Client
	podman atomic.Pointer[bool] // nil until the engine has been asked
	warned sync.Map             // the engine's warnings that have been logged
}

// New prepares a driver; Describe makes the first call to the engine.
func New(c Config) (*Driver, error) {
	c.Image, c.MemoryMB = cmp.Or(c.Image, DefaultImage), cmp.Or(c.MemoryMB, DefaultMemoryMB)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	host, err := engineHost()
	if err != nil {
		return nil, unavailable(err)
	}
	engine, err := client.NewClientWithOpts(client.FromEnv, client.WithHost(host), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, unavailable(err)
	}
	return &Driver{Config: c, engine: engine}, nil
}

// Close ends the connections to the engine.
func (d *Driver) Close() error { return d.engine.Close() }

func unavailable(err error) error {
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeDockerUnavailable, "Docker cannot be used: %v", err).
		WithHint("Start Docker and let this user reach it (the docker group, docker context use, or DOCKER_HOST), or use --driver local.")
}

func (d *Driver) imageMissing() error {
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeImageMissing, "Docker has no image %q", d.Image).
		WithHint("Build it with make image, pull it, or name another with --image.")
}

// Describe implements pool.Driver.
func (d *Driver) Describe(ctx context.Context) (pool.Place, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	info, err := d.engine.Info(ctx)
	if err != nil {
		return pool.Place{}, unavailable(err)
	}
	if _, err := d.engine.ImageInspect(ctx, d.Image); cerrdefs.IsNotFound(err) || cerrdefs.IsInvalidArgument(err) {
		return pool.Place{}, d.imageMissing()
	} else if err != nil {
		return pool.Place{}, unavailable(err)
	}
	if podman, err := d.isPodman(ctx); err != nil {
		return pool.Place{}, unavailable(err)
	} else if podman { // Its id is new at each call. Each user has a store of containers.
		info.ID = info.Name + ":" + info.DockerRootDir
	}
	return pool.Place{Driver: "docker", Backend: "docker:" + cmp.Or(info.ID, info.Name), Host: info.Name, SharesCPU: true, Cores: float64(info.NCPU)}, nil
}

func name(id string) string { return "slowlane-" + id }

// Start implements pool.Driver.
func (d *Driver) Start(ctx context.Context, spec pool.Spec) (string, error) {
	config := &container.Config{
		Image: d.Image, User: "10001:10001",
		Cmd:          append([]string{"--listen", ":" + agentPort.Port(), "--dir", "/tmp/lease"}, d.Args...),
		Env:          []string{pool.SecretVariable + "=" + spec.Secret},
		Labels:       map[string]string{LabelFarm: d.FarmID, labelAgent: spec.ID, labelWorker: spec.Worker},
		ExposedPorts: nat.PortSet{agentPort: {}},
	}
	memory := int64(d.MemoryMB) << 20
	host := container.HostConfig{
		AutoRemove: true, ReadonlyRootfs: true, CapDrop: []string{"ALL"},
		SecurityOpt: []string{"no-new-privileges"},
		// Both count against the memory limit, which is therefore their real bound.
		Tmpfs: map[string]string{"/tmp": fmt.Sprintf("rw,nosuid,nodev,noexec,mode=1777,size=%d", memory)}, ShmSize: memory,
		// No CPU limit: a quota would stall all of Chrome on top of the throttle.
		Resources: container.Resources{Memory: memory, MemorySwap: memory, PidsLimit: new(int64(maxProcesses))},
		LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1m"}},
	}
	if d.Network != "" {
		host.NetworkMode = container.NetworkMode(d.Network)
	} else {
		host.PortBindings = nat.PortMap{agentPort: {{HostIP: "127.0.0.1"}}}
	}
	// A create that is cancelled may still happen, after Stop has looked for it.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	created, err := d.create(createCtx, spec.ID, config, host)
	if cerrdefs.IsNotFound(err) {
		return "", d.imageMissing()
	}
	if err == nil {
		err = d.engine.ContainerStart(ctx, created.ID, container.StartOptions{})
	}
	if err != nil {
		return "", unavailable(err)
	}
	for _, warning := range created.Warnings {
		if _, logged := d.warned.LoadOrStore(warning, true); !logged {
			d.Logger.Warn("the container engine warns", "warning", warning)
		}
	}
	return d.awaitAddress(ctx, created)
}

// awaitAddress returns where a started container is reached, if it has the limits that were asked for.
func (d *Driver) awaitAddress(ctx context.Context, created container.CreateResponse) (string, error) {
	for began := time.Now(); time.Since(began) < addressWithin; {
		inspected, err := d.engine.ContainerInspect(ctx, created.ID)
		if cerrdefs.IsNotFound(err) || err == nil && !inspected.State.Running {
			return "", farm.Errorf(http.StatusServiceUnavailable, farm.CodeStartFailed, "a container of %q exited as it started", d.Image).
				WithHint("Check that --image is a Slowlane browser image for this machine; make image builds one.")
		} else if err != nil {
			return "", unavailable(err)
		}
		if limit := missingLimit(inspected.HostConfig); limit != "" {
			return "", farm.Errorf(http.StatusServiceUnavailable, farm.CodeLimitUnsupported, "the engine discards a container's %s limit: %.300s",
				limit, cmp.Or(strings.Join(created.Warnings, " "), "it gave no reason")).
				WithHint("Turn on the memory and pids cgroup controllers; a rootless engine needs cgroup v2. For pages that you trust, use --driver local.")
		}
		if addr := d.address(inspected.NetworkSettings); addr != "" {
			return addr, nil
		}
		if !wait.Sleep(ctx, 25*time.Millisecond) {
			return "", context.Cause(ctx)
		}
	}
	return "", farm.Errorf(http.StatusServiceUnavailable, farm.CodeStartFailed, "the engine gave a container no address within %s", addressWithin).
		WithHint("The engine must publish ports on this machine's loopback, or give addresses on --docker-network.")
}

// missingLimit names a limit that the engine has left out. One that cannot enforce a limit still creates the container.
func missingLimit(host *container.HostConfig) string {
	switch {
	case host.Memory <= 0:
		return "memory"
	case host.PidsLimit == nil || *host.PidsLimit <= 0:
		return "process"
	}
	return ""
}

// address is where a container's agent is reached, or "" if that is not known yet.
func (d *Driver) address(settings *container.NetworkSettings) string {
	if settings == nil {
		return ""
	}
	for _, published := range settings.Ports[agentPort] {
		if published.HostPort != "" && published.HostPort != "0" {
			return net.JoinHostPort("127.0.0.1", published.HostPort)
		}
	}
	for _, joined := range settings.Networks {
		if d.Network != "" && joined.IPAddress != "" {
			return net.JoinHostPort(joined.IPAddress, agentPort.Port())
		}
	}
	return ""
}

// List implements pool.Driver.
func (d *Driver) List(ctx context.Context) ([]pool.Found, error) {
	containers, err := d.engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", LabelFarm+"="+d.FarmID))})
	if err != nil {
		return nil, unavailable(err)
	}
	found := make([]pool.Found, len(containers))
	for i, c := range containers {
		found[i] = pool.Found{
			Instance: pool.Instance{ID: c.Labels[labelAgent], Worker: c.Labels[labelWorker]},
			Running:  c.State == container.StateRunning || c.State == container.StatePaused,
		}
	}
	return found, nil
}

// Stop implements pool.Driver.
func (d *Driver) Stop(ctx context.Context, id string) error {
	for {
		inspected, err := d.engine.ContainerInspect(ctx, name(id))
		if cerrdefs.IsNotFound(err) || err == nil && inspected.Config.Labels[LabelFarm] != d.FarmID {
			return nil
		}
		if err == nil {
			err = d.engine.ContainerRemove(ctx, inspected.ID, container.RemoveOptions{Force: true, RemoveVolumes: true})
		}
		// A conflict means that the engine is removing it already.
		if err == nil || cerrdefs.IsNotFound(err) {
			return nil
		}
		if !cerrdefs.IsConflict(err) || !wait.Sleep(ctx, 25*time.Millisecond) {
			return unavailable(err)
		}
	}
}
