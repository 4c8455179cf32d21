// Package connect makes sessions of a farm look like a Chrome on this machine.
//
//	tools ---- /json/*, /devtools/* --+-- the shared lease ----+
//	                                  |                        +-- the farm
//	Playwright's workers -- /hub/* ---+-- a lease for each ----+
//
// Each client's socket is bridged to a raw CDP connection of its own. Each lease also has a control connection,
// which owns the session, keeps it from idling, answers /json/*, and carries files both ways.
package connect

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"slowlane/farm"
	"slowlane/farm/client"
)

// maxConnections is how many the port holds at once. More wait to be accepted.
const maxConnections = 512

// Options say what to connect.
type Options struct {
	Client *client.Client
	// Request opens every session. Without a TTL a session gets the longest that the token allows.
	Request farm.OpenRequest
	// Command, if set, runs once the port answers, and everything ends with it.
	Command []string
	// Ready is called once the port answers.
	Ready func(Endpoint)
	// Notes takes what a person should know on the way.
	Notes *log.Logger
}

// Endpoint says where the port is.
type Endpoint struct {
	Port       int    `json:"port"`
	URL        string `json:"url"`
	BrowserURL string `json:"ws_url"`
	// SessionID is absent with a command, whose session opens on first use.
	SessionID string `json:"session_id,omitempty"`
}

// Listen opens a port on the loopback address. Port 0 is any that is free.
func Listen(port int) (net.Listener, error) {
	if port < 0 || port > 65535 {
		return nil, farm.Invalid("the port must be from 0 to 65535, not %d", port).WithHint("--port 0 picks a free one.")
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeListenFailed, "%v", err).
			WithHint("Stop what uses that port, or choose another with --port; 0 picks a free one.")
	}
	return listener, nil
}

// Run serves listener until the command ends, or without one until ctx does, and returns the command's exit code.
// The end of the shared session is an error. When Run returns, every session has been released.
func Run(ctx context.Context, listener net.Listener, o Options) (exitCode int, err error) {
	opener, err := newOpener(ctx, o)
	if err != nil {
		return 0, err
	}
	// A command hears of a signal itself, and needs its browsers while it winds up.
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	p := newPort(life, end, opener, len(o.Command) > 0)
	stop := p.serve(listener)
	defer opener.noteIdleRules()
	// A command may end because its session has, and before that is known here.
	defer func() { err = cmp.Or(err, stop()) }()

	address := listener.Addr().(*net.TCPAddr)
	endpoint := Endpoint{Port: address.Port, URL: "http://" + address.String(), BrowserURL: browserURL(address.String())}
	if len(o.Command) > 0 {
		o.Ready(endpoint)
		exitCode, err = runCommand(life, o.Command, commandEnvironment(endpoint))
		if err == nil && opener.opened.Load() == 0 {
			o.Notes.Print("the command used no session, so nothing that it did was throttled")
		}
		return exitCode, err
	}

	defer context.AfterFunc(ctx, func() { end(errStopping) })()
	shared, err := p.shared.get(life)
	if err == nil {
		endpoint.SessionID = shared.id
		o.Ready(endpoint)
		<-life.Done()
		err = context.Cause(life)
	}
	if ctx.Err() != nil { // A signal is how it is meant to end.
		err = nil
	}
	return 0, err
}

var errStopping = farm.Errorf(http.StatusServiceUnavailable, farm.CodeDraining, "slowlane connect is ending").WithHint("Start it again.")

// port is the server behind the listener.
type port struct {
	// life ends, with the reason as its cause, when the port is to close.
	life    context.Context
	end     context.CancelCauseFunc
	opener  *opener
	shared  *sharedLease
	driver  *driver
	workers chan struct{} // holds a value for each lease of the hub
}

func newPort(life context.Context, end context.CancelCauseFunc, opener *opener, reopens bool) *port {
	return &port{
		life: life, end: end, opener: opener, shared: startShared(life, end, opener, reopens),
		driver: newDriver(life), workers: make(chan struct{}, maxWorkers),
	}
}

// serve answers on listener until stop is called, which returns when every client and lease is gone.
// Its error says why the shared session ended, if that was not released here.
func (p *port) serve(listener net.Listener) (stop func() error) {
	mux := http.NewServeMux()
	p.discoveryRoutes(mux)
	p.socketRoutes(mux)
	p.hubRoutes(mux)
	// The server forgets a connection that has become a WebSocket, so each handler holds this for reading.
	var handling sync.RWMutex
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return p.life },
		Handler: answer(func(w http.ResponseWriter, r *http.Request) error {
			handling.RLock()
			defer handling.RUnlock()
			if err := cmp.Or(checkCaller(r, p.shared.isOpen()), context.Cause(p.life)); err != nil {
				return err
			}
			mux.ServeHTTP(w, r)
			return nil
		}),
	}
	var serving sync.WaitGroup
	serving.Go(func() { p.end(server.Serve(netutil.LimitListener(listener, maxConnections))) })
	return func() error {
		p.end(errStopping)
		_ = server.Close()
		serving.Wait()
		handling.Lock()
		defer handling.Unlock()
		p.driver.running.Wait()
		return p.shared.wait()
	}
}
