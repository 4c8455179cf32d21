package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"slowlane/browser"
	"slowlane/cmd/slowlane/node"
	"slowlane/farm"
	"slowlane/internal/redact"
	"slowlane/pool"
	"slowlane/pool/local"
)

func upCommand() *cobra.Command {
	return serverCommand(node.NewServer(node.API, node.Worker), &cobra.Command{
		Use: "up", Short: "Run a whole farm: the API, a worker and, without --redis, a private Redis",
		Example: "  slowlane up\n  slowlane up --driver docker --listen :7700 --token \"$TOKEN\"",
	})
}

func apiCommand() *cobra.Command {
	return serverCommand(node.NewServer(node.API), &cobra.Command{
		Use: "api", Short: "Serve REST, MCP and CDP", Example: "  slowlane api --redis redis://127.0.0.1:6379",
	})
}

func workerCommand() *cobra.Command {
	return serverCommand(node.NewServer(node.Worker), &cobra.Command{
		Use: "worker", Short: "Run browsers for the farm at --redis", Example: "  slowlane worker --redis redis://127.0.0.1:6379 --driver docker",
	})
}

func serverCommand(server *node.Server, cmd *cobra.Command) *cobra.Command {
	withVariables(cmd, server.Flags)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return server.Run(cmd.Context(), cmd.OutOrStdout()) }
	return cmd
}

// agentCommand is what drivers start.
func agentCommand() *cobra.Command {
	var s node.Browser
	cmd := &cobra.Command{Use: "agent", Short: "Serve one lease", Hidden: true, Args: cobra.NoArgs}
	s.Flags(cmd.Flags())
	dir := cmd.Flags().String("dir", "", "the agent's own directory, removed at the end")
	listen := cmd.Flags().String("listen", "127.0.0.1:7701", "the agent's address")
	inherit := cmd.Flags().Bool("inherit", false, "take the listener and the lock that the local driver passes")
	memoryMB := cmd.Flags().Int64("memory-mb", 0, "the memory limit to keep to, where no container has one; 0 for none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		c := browser.Config{
			Secret: os.Getenv(pool.SecretVariable), Dir: *dir, Chrome: s.Chrome, Lighthouse: s.Lighthouse, NoSandbox: s.NoSandbox,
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
