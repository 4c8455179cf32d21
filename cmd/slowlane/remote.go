package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"slowlane/api/mcp"
	"slowlane/cmd/slowlane/node"
	"slowlane/farm/client"
)

// remote is what every client command takes.
type remote struct {
	url, token string
	asJSON     bool
	tls        node.TLS
	// private is for the farm that a command starts when url is unset.
	private *node.Private
	// keepsLogins gives that farm the saved logins in dataDir, where slowlane mcp also leaves its files.
	keepsLogins bool
	dataDir     string
}

// newRemote adds the client flags to cmd.
func newRemote(cmd *cobra.Command) *remote {
	r := &remote{private: node.NewPrivate()}
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print JSON")
	withVariables(cmd, func(f *pflag.FlagSet) {
		f.StringVar(&r.url, "farm", "", "the farm's address")
		f.StringVar(&r.token, "token", "", "the farm's token")
	}, r.tls.ClientFlags)
	return r
}

// newRemoteOrPrivate is newRemote for a command that can start a farm of its own.
func newRemoteOrPrivate(cmd *cobra.Command) *remote {
	r := newRemote(cmd)
	withVariables(cmd, r.private.Flags, func(f *pflag.FlagSet) {
		f.StringVar(&r.dataDir, "data-dir", node.DefaultDataDir(), "where a private farm keeps saved logins, and the files of slowlane mcp")
	})
	return r
}

// client returns a client of the farm that was named, or else of the one at the default address.
func (r *remote) client() (*client.Client, error) {
	return r.tls.Client(cmp.Or(r.url, "http://"+node.DefaultListen), r.token)
}

// clientOrPrivate returns a client of the farm that was named, or else starts
// one that lasts, with all its files, until done is called.
func (r *remote) clientOrPrivate(ctx context.Context, measuresOnly bool) (c *client.Client, done func(), err error) {
	if r.url != "" {
		c, err = r.client()
		return c, func() {}, err
	}
	// A reader of stdout that goes away must not end this process before its farm.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	r.private.MeasuresOnly = measuresOnly
	if r.keepsLogins {
		r.private.LoginsDir = r.dataDir
	}
	return r.private.Start(ctx)
}

// print writes v as JSON if that was asked for, and else calls forPeople.
func (r *remote) print(cmd *cobra.Command, v any, forPeople func(io.Writer)) error {
	if r.asJSON {
		return printJSON(cmd.OutOrStdout(), v)
	}
	forPeople(cmd.OutOrStdout())
	return nil
}

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp", Short: "Serve MCP on stdio, for the farm at SLOWLANE_URL or else a private one", Args: cobra.NoArgs,
		Example: "  slowlane mcp\n  SLOWLANE_URL=https://slowlane.example SLOWLANE_TOKEN=... slowlane mcp --tunnel 3000",
	}
	r := newRemoteOrPrivate(cmd)
	tunnel := newTunnelFlags(cmd, r)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := tunnel.check(); err != nil {
			return err
		}
		r.keepsLogins = true
		var files string
		if r.url == "" {
			files = filepath.Join(r.dataDir, "files")
		}
		stop, closeTunnel := func() {}, func() {}
		connect := sync.OnceValues(func() (*client.Client, error) {
			c, done, err := r.clientOrPrivate(cmd.Context(), false)
			if err == nil {
				stop = done
			}
			return c, err
		})
		var reaching sync.Mutex
		to := mcp.Farm{TunnelPorts: tunnel.ports}
		reach := func() (_ mcp.Farm, err error) { // A farm that is down now may be up for the next call.
			reaching.Lock()
			defer reaching.Unlock()
			if to.Client, err = connect(); err == nil && to.TunnelID == "" {
				to.TunnelID, closeTunnel, err = tunnel.open(cmd.Context(), to.Client)
			}
			return to, err
		}
		var starting sync.WaitGroup
		starting.Go(func() { _, _ = reach() }) // The first browser starts while the client lists the tools.
		err := mcp.ServeStdio(cmd.Context(), reach, files)
		starting.Wait()
		closeTunnel()
		stop()
		return err
	}
	return cmd
}

// allPages reads a list to its end. page reads from cursor, which moves on after each call.
func allPages[T any](cursor *string, page func() (items []T, next string, err error)) ([]T, error) {
	for all := []T{}; ; {
		items, next, err := page()
		all, *cursor = append(all, items...), next
		if err != nil || next == "" {
			return all, err
		}
	}
}
