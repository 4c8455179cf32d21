package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"slowlane/emulation/intercept"
	"slowlane/emulation/tunnel"
	"slowlane/farm"
	"slowlane/farm/client"
)

// tunnelFlags say which of this machine's ports a command offers to its browsers.
type tunnelFlags struct {
	ports  []int
	remote *remote
	notes  func() io.Writer
}

func newTunnelFlags(cmd *cobra.Command, r *remote) *tunnelFlags {
	t := &tunnelFlags{remote: r, notes: cmd.ErrOrStderr}
	cmd.Flags().IntSliceVar(&t.ports, "tunnel", nil, "a port of this machine that the browser finds at its own localhost; repeatable")
	return t
}

// check refuses bad ports before anything is started.
func (t *tunnelFlags) check() error {
	if len(t.ports) == 0 {
		return nil
	}
	return farm.At(farm.OpenTunnelRequest{Ports: t.ports}.Check(), "--tunnel")
}

// localPorts lists the ports of localhost that pages are on, also by way of hosts.
func localPorts(pages []string, hosts map[string]string) (ports []int) {
	mapped, _ := farm.ParseHostMap(hosts) // It has passed its check.
	for _, page := range pages {
		if u, err := url.Parse(page); err == nil {
			if at := mapped.Lookup(intercept.PlaceOf(u)); tunnel.IsLocal(at.Host) && !slices.Contains(ports, int(at.Port)) {
				ports = append(ports, int(at.Port))
			}
		}
	}
	return ports
}

// imply adds the ports of the pages that are on localhost, where the farm's browsers could not reach them.
func (t *tunnelFlags) imply(ctx context.Context, c *client.Client, pages []string, hosts map[string]string) error {
	ports := localPorts(pages, hosts)
	if len(ports) == 0 || t.remote.url == "" && len(t.ports) == 0 { // A private farm is on this machine.
		return nil
	}
	health, err := c.Health(ctx)
	if err != nil {
		return err
	}
	here, _ := os.Hostname() // Without a name, the farm counts as elsewhere.
	all := func(holds func(farm.WorkerHealth) bool) bool {
		return !slices.ContainsFunc(health.Workers, func(w farm.WorkerHealth) bool { return !holds(w) })
	}
	inContainers := len(health.Workers) > 0 && all(func(w farm.WorkerHealth) bool { return w.Driver != "local" })
	reachesUs := len(health.Workers) > 0 && all(func(w farm.WorkerHealth) bool { return w.Driver == "local" && w.Host == here && !w.Confined })
	for _, port := range ports {
		named := slices.Contains(t.ports, port)
		switch {
		case !named && (reachesUs || t.remote.url == ""):
		case isListening(ctx, port):
			t.ports = append(t.ports, port)
		case named || inContainers:
			return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeConnectionRefused, "nothing listens on port %d of this machine", port).
				WithHint("Start the server, or check the port.")
		default:
			fmt.Fprintf(t.notes(), "Nothing listens on port %d of this machine, so localhost means the farm's own.\n", port)
		}
	}
	t.ports = slices.Compact(slices.Sorted(slices.Values(t.ports)))
	return nil
}

func isListening(ctx context.Context, port int) bool {
	conn, err := tunnel.DialLocal(ctx, port)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// open holds a tunnel to the ports until stop is called. Its id is "" if there are none.
func (t *tunnelFlags) open(ctx context.Context, c *client.Client) (id string, stop func(), err error) {
	if len(t.ports) == 0 {
		return "", func() {}, nil
	}
	held, err := c.OpenTunnel(ctx, t.ports...)
	if err != nil {
		return "", func() {}, farm.At(err, "opening a tunnel")
	}
	return held.ID, held.Close, nil
}
