package docker

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"

	"slowlane/images"
)

// isPodman reports whether the engine is Podman, which speaks Docker's API with a few differences. It asks once.
func (d *Driver) isPodman(ctx context.Context) (bool, error) {
	if known := d.podman.Load(); known != nil {
		return *known, nil
	}
	version, err := d.engine.ServerVersion(ctx)
	if err != nil {
		return false, err
	}
	podman := slices.ContainsFunc(version.Components, func(c types.ComponentVersion) bool { return c.Name == "Podman Engine" })
	d.podman.Store(&podman)
	return podman, nil
}

// create makes a container, adding to host what each engine takes in a form of its own.
func (d *Driver) create(ctx context.Context, id string, config *container.Config, host container.HostConfig) (created container.CreateResponse, _ error) {
	podman, err := d.isPodman(ctx)
	if err != nil {
		return created, err
	}
	profile := images.Seccomp
	if podman { // It reads the profile from a file, at once. Not every release knows host-gateway, but all add host.containers.internal.
		file, err := os.CreateTemp("", "slowlane-seccomp-")
		if err != nil {
			return created, err
		}
		defer os.Remove(file.Name())
		_, err = file.WriteString(profile)
		if err := errors.Join(err, file.Close()); err != nil {
			return created, err
		}
		profile = file.Name()
	} else {
		host.ExtraHosts = []string{"host.docker.internal:host-gateway"}
	}
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+profile)
	return d.engine.ContainerCreate(ctx, config, &host, nil, nil, name(id))
}
