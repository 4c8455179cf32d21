// Package chrome starts one headless Chrome and talks to it over its debugging
// pipe. It attaches to every tab, frame and worker while that is still paused,
// and lets hooks set each one up.
package chrome

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"

	"slowlane/emulation/intercept"
	"slowlane/emulation/link"
	"slowlane/internal/redact"
	"slowlane/internal/weburl"
)

// Options say how to start Chrome.
type Options struct {
	// Path is the executable; see Find.
	Path string
	// Dir is an empty directory for all that Chrome writes. The caller removes it.
	Dir string
	// NoSandbox turns Chrome's sandbox off. As root it is off regardless.
	NoSandbox bool
	// Proxy, if set, carries all of Chrome's traffic, loopback included.
	Proxy *link.Proxy
	// Flags are added to the command line.
	Flags  []string
	Logger *slog.Logger
	// Trace, if set, sees every protocol message.
	Trace func(direction string, message []byte)
}

// Browser is a running Chrome.
type Browser struct {
	// Fixed once Launch returns.
	conn           *conn
	cmd            *exec.Cmd
	log            *slog.Logger
	proxy          *link.Proxy
	key            *intercept.Key
	version        browser.GetVersionResult
	sandboxed      bool
	defaultContext cdp.BrowserContextID
	stop           func()

	// RawClients counts the raw CDP clients that are connected.
	RawClients atomic.Int32
	// Secrets knows the passwords and credentials that this browser has been given.
	Secrets redact.Redactor
	// Causes knows why interceptors have failed its requests.
	Causes intercept.Causes

	// hooksMu is held while hooks run, and is taken before mu.
	hooksMu sync.Mutex
	hooks   []*Hook

	mu       sync.Mutex
	targets  map[target.ID]*Target
	private  map[cdp.BrowserContextID]bool
	openings []opening
	changed  chan struct{} // closed and replaced when a target attaches
	attached int
	lastTab  int
	active   *Target
}

// Launch starts Chrome and returns once its first tab is attached.
func Launch(ctx context.Context, o Options) (*Browser, error) {
	b := &Browser{
		conn: newConn(o.Trace), log: cmp.Or(o.Logger, slog.Default()), proxy: o.Proxy,
		sandboxed: !o.NoSandbox && os.Geteuid() != 0,
		targets:   map[target.ID]*Target{}, private: map[cdp.BrowserContextID]bool{}, changed: make(chan struct{}),
	}
	key, err := intercept.NewKey()
	if err != nil {
		return nil, err
	}
	b.key = key
	var stderr tail
	if err := b.start(o, &stderr); err != nil {
		return nil, startFailure(o.Path, err.Error(), false)
	}
	if err := b.handshake(ctx); err != nil {
		b.Close()
		if errors.Is(err, ErrClosed) {
			return nil, startFailure(o.Path, stderr.String(), b.sandboxed)
		}
		return nil, fmt.Errorf("starting %s: %w", o.Path, err)
	}
	return b, nil
}

// start runs Chrome with the pipe on its descriptors 3 and 4. No port is
// opened, and Chrome exits when the pipe closes, however its parent dies.
func (b *Browser) start(o Options, stderr *tail) error {
	theirIn, ourOut, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirIn.Close()
	ourIn, theirOut, err := os.Pipe()
	if err != nil {
		return errors.Join(err, ourOut.Close())
	}
	defer theirOut.Close()

	b.cmd = exec.Command(o.Path, commandLine(o, b.sandboxed, b.key.Pin())...)
	b.cmd.Env, b.cmd.Dir, b.cmd.Stderr = environment(o.Dir), o.Dir, stderr
	b.cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	b.cmd.SysProcAttr = processAttributes()
	b.cmd.WaitDelay = time.Second
	var running sync.WaitGroup
	started := make(chan error)
	running.Go(func() {
		// Pdeathsig fires when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := b.cmd.Start()
		started <- err
		if err == nil {
			<-b.conn.done
		}
	})
	if err := <-started; err != nil {
		return errors.Join(err, ourOut.Close(), ourIn.Close())
	}
	running.Go(func() { b.conn.readLoop(ourIn) })
	running.Go(func() { b.conn.writeLoop(ourOut) })
	b.stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-b.PID(), syscall.SIGKILL)
		_, _ = ourOut.Close(), ourIn.Close()
		_ = b.cmd.Wait()
		running.Wait()
	})
	return nil
}

func (b *Browser) handshake(ctx context.Context) (err error) {
	if b.version, err = cdp.Call(ctx, b.Root(), browser.GetVersion, cdp.Empty{}); err != nil {
		return err
	}
	if err := b.discover(ctx); err != nil {
		return err
	}
	for {
		b.mu.Lock()
		changed := b.changed
		b.mu.Unlock()
		if tab, err := b.Tab(0); err == nil {
			b.defaultContext = tab.Context
			return tab.Flush(ctx) // which also proves that a renderer can start
		}
		select {
		case <-changed:
		case <-b.Done():
			return ErrClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Close kills Chrome and its helpers and waits for it. Nothing in a profile is
// worth a graceful exit, and a frozen Chrome would not make one.
func (b *Browser) Close() { b.stop() }

// Done is closed when Chrome has exited.
func (b *Browser) Done() <-chan struct{} { return b.conn.done }

// Root is the session of the browser itself.
func (b *Browser) Root() *Session { return b.conn.root }

// PID is the process that all of Chrome descends from, and its process group.
func (b *Browser) PID() int { return b.cmd.Process.Pid }

// Version is what Chrome says of itself.
func (b *Browser) Version() browser.GetVersionResult { return b.version }

// Sandboxed reports whether Chrome's sandbox is on.
func (b *Browser) Sandboxed() bool { return b.sandboxed }

// Proxy is the proxy that Chrome's traffic goes through, or nil.
func (b *Browser) Proxy() *link.Proxy { return b.proxy }

// Key is the one with which an interceptor can stand in for any site before this browser.
func (b *Browser) Key() *intercept.Key { return b.key }

// NetDenied is the error of Explain for a request that the egress policy refused. It is followed by the cause.
const NetDenied = "net::ERR_NETWORK_ACCESS_DENIED"

// Explain turns Chrome's error for a failed request into the one that it would
// have given without our proxy, which hides every cause behind a few codes.
func (b *Browser) Explain(requestURL, netError string) string {
	u, err := url.Parse(requestURL)
	if err != nil || b.proxy == nil {
		return netError
	}
	if !strings.Contains(netError, "ERR_SOCKS_") {
		return b.Causes.Explain(u, netError)
	}
	port := cmp.Or(u.Port(), weburl.DefaultPort(u.Scheme), "80")
	if denied, ok := b.proxy.Denied(u.Hostname(), port); ok {
		return NetDenied + " (" + denied.Why() + ")"
	}
	failure, _ := b.proxy.Failure(u.Hostname())
	return cmp.Or(failure.NetError(), netError)
}
