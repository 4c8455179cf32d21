package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"slowlane/browser"
	"slowlane/farm"
	"slowlane/internal/redact"
	"slowlane/pool"
	"slowlane/pool/local"
)

func upCommand() *cobra.Command {
	return serverCommand(roles{api: true, worker: true}, &cobra.Command{
		Use: "up", Short: "Run a whole farm: the API, a worker and, without --redis, a private Redis",
		Example: "  slowlane up\n  slowlane up --driver docker --listen :7700 --token \"$TOKEN\"",
	})
}

func apiCommand() *cobra.Command {
	return serverCommand(roles{api: true}, &cobra.Command{
		Use: "api", Short: "Serve REST, MCP and CDP", Example: "  slowlane api --redis redis://127.0.0.1:6379",
	})
}

func workerCommand() *cobra.Command {
	return serverCommand(roles{worker: true}, &cobra.Command{
		Use: "worker", Short: "Run browsers for the farm at --redis", Example: "  slowlane worker --redis redis://127.0.0.1:6379 --driver docker",
	})
}

func serverCommand(r roles, cmd *cobra.Command) *cobra.Command {
	s := defaultSettings()
	if !r.api || !r.worker { // The farm goes on without this process.
		s.drainTimeout, s.endLeases = defaultDrainTimeout, pool.EndNever
	}
	withVariables(cmd, s.commonFlags)
	if r.api {
		withVariables(cmd, s.apiFlags)
	}
	if r.worker {
		withVariables(cmd, s.workerFlags)
	}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		n, err := startNode(cmd.Context(), s, r)
		if err != nil {
			return err
		}
		defer n.close()
		n.announce(cmd.OutOrStdout())
		<-cmd.Context().Done()
		n.log.Info("shutting down", "within", s.drainTimeout)
		n.drain()
		return nil
	}
	return cmd
}

// announce says that the process is up, and where.
func (n *node) announce(out io.Writer) {
	var lines []string
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	base := cmp.Or(n.service.PublicURL, n.url)
	say("Slowlane %s is up.", farm.Version)
	if n.api {
		say("  Web      %s/", base)
		say("  REST     %s (see /openapi.json)", base)
		say("  MCP      %s/mcp", base)
		say("  CDP      ws%s/chromium?cpu_rate=4&network=Slow+4G", strings.TrimPrefix(base, "http"))
	}
	if n.worker {
		w := n.pool.Info()
		say("  Worker   %s: %s driver, %s, sandbox %s, %d slots", w.ID, w.Driver, w.Browser, onOff(w.Sandbox), w.Slots)
	}
	say("  Redis    %s", n.redisIs)
	if n.metricsURL != "" {
		say("  Metrics  %s/metrics", n.metricsURL)
	}
	if n.api {
		auth := ""
		if n.token != "" {
			auth = ` -H "Authorization: Bearer $SLOWLANE_TOKEN"`
		}
		say("Try:\n  curl %s/v1/sessions%s -d '{\"device\": \"mobile\", \"cpu_rate\": 4, \"network\": \"Slow 4G\"}'", base, auth)
	}
	_, _ = fmt.Fprintln(out, strings.Join(lines, "\n"))
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// agentCommand is what drivers start.
func agentCommand() *cobra.Command {
	var s settings
	cmd := &cobra.Command{Use: "agent", Short: "Serve one lease", Hidden: true, Args: cobra.NoArgs}
	s.browserFlags(cmd.Flags())
	dir := cmd.Flags().String("dir", "", "the agent's own directory, removed at the end")
	listen := cmd.Flags().String("listen", "127.0.0.1:7701", "the agent's address")
	inherit := cmd.Flags().Bool("inherit", false, "take the listener and the lock that the local driver passes")
	memoryMB := cmd.Flags().Int64("memory-mb", 0, "the memory limit to keep to, where no container has one; 0 for none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		c := browser.Config{
			Secret: os.Getenv(pool.SecretVariable), Dir: *dir, Chrome: s.chrome, Lighthouse: s.lighthouse, NoSandbox: s.noSandbox,
			Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: redact.LogAttr})),
		}
		if c.Secret == "" || c.Dir == "" {
			return farm.Invalid("an agent needs %s and --dir", pool.SecretVariable).WithHint("Workers start agents; run slowlane up.")
		}
		_ = os.Unsetenv(pool.SecretVariable)
		if *inherit {
			syscall.CloseOnExec(local.LockFD)
			socket := os.NewFile(local.ListenerFD, "listener")
			c.Listener, err = net.FileListener(socket)
			_ = socket.Close()
		} else {
			c.Listener, err = net.Listen("tcp", *listen)
		}
		if err != nil {
			return err
		}
		var limiting sync.WaitGroup
		defer limiting.Wait()
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		if *memoryMB > 0 {
			limiting.Go(func() { local.LimitMemory(ctx, *memoryMB<<20, c.Logger) })
		}
		browser.Run(ctx, c)
		return nil
	}
	return cmd
}
