package connect

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"slowlane/farm"
)

const (
	hubVariable = "SELENIUM_REMOTE_URL"
	// stopWithin is how long a command whose session has ended gets between SIGTERM and SIGKILL.
	stopWithin = 10 * time.Second
)

// commandEnvironment is this process's, and what tells a command where the port is.
func commandEnvironment(e Endpoint) []string {
	// Playwright would ask an HTTP_PROXY for the hub.
	direct := strings.TrimPrefix(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))+fmt.Sprint(",127.0.0.1:", e.Port), ",")
	if strings.HasPrefix(direct, "*,") { // Some read the star only when it stands alone.
		direct = "*"
	}
	return append(os.Environ(),
		"SLOWLANE_CDP_URL="+e.URL, fmt.Sprint("SLOWLANE_CDP_PORT=", e.Port), hubVariable+"="+e.URL+hubPath,
		"no_proxy="+direct, "NO_PROXY="+direct)
}

// runCommand passes signals on to a command until it ends, and returns its exit code as a shell would.
// If ctx ends first, the command is stopped and the cause is returned.
func runCommand(ctx context.Context, command, env []string) (int, error) {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) { // as under nohup, which the command inherits
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, stopWithin
	if err := cmd.Start(); err != nil {
		return 0, farm.Errorf(http.StatusBadRequest, farm.CodeCommandFailed, "the command did not start: %v", err).WithHint("Check what follows the --.")
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState says how it ended
	}()
	for {
		select {
		case s := <-signals:
			if !sentByTerminal(s) {
				_ = cmd.Process.Signal(s) // it may have just ended
			}
		case <-exited:
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), context.Cause(ctx)
			}
			return cmd.ProcessState.ExitCode(), context.Cause(ctx)
		}
	}
}

// sentByTerminal reports whether s is taken to be a key press, which the command has had already: a terminal
// signals its whole foreground group. Many programs take a second Ctrl-C to mean that they must not clean up.
func sentByTerminal(s os.Signal) bool {
	if s != syscall.SIGINT && s != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}
