package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/audit/lighthouse"
	"slowlane/browser/relay"
	"slowlane/emulation/egress"
	"slowlane/farm"
)

// lighthouseEngine has Lighthouse measure the tab that Run has prepared.
func (m *Measurer) lighthouseEngine(install *lighthouse.Install, o lighthouse.Options, expect farm.Expect) Engine {
	return func(ctx context.Context, stage Stage) (*farm.AuditRun, error) {
		endpoint, stop, err := m.exposeContext(ctx, stage.Tab.Context)
		if err != nil {
			return nil, err
		}
		defer stop()
		o.Endpoint, o.TargetID, o.AnyStatus, o.Relayed = endpoint, stage.Tab.ID, expect.Status >= 400, stage.Relayed
		run, err := install.Run(ctx, o)
		if e, ok := errors.AsType[*lighthouse.LoadError](err); ok {
			return nil, cmp.Or(LoadFailure{
				URL: cmp.Or(e.URL, o.URL), NetError: m.Browser.Explain(e.URL, e.NetError), Status: e.Status, MIMEType: e.MIMEType,
				Hung: e.Code == "PAGE_HUNG", Blank: e.Code == "NO_FCP",
			}.Err(expect), err)
		} else if err != nil {
			return nil, err
		}
		raw, err := os.Open(filepath.Join(o.Dir, lighthouse.TraceFile))
		if err != nil {
			return nil, err
		}
		defer raw.Close()
		return run, stage.SaveTrace(raw)
	}
}

// exposeContext offers one private context to a CDP client on this host that knows the endpoint.
func (m *Measurer) exposeContext(ctx context.Context, only cdp.BrowserContextID) (endpoint string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	release, err := egress.Claim(egress.Leases, listener.Addr().String())
	if err != nil {
		return "", nil, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	path, routes := "/"+rand.Text(), http.NewServeMux()
	routes.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		running.Add(1)
		defer running.Done()
		options := relay.Options{Browser: m.Browser, Emulator: m.Emulator, Only: only, Busy: m.Busy, Close: cancel}
		if err := relay.Serve(ctx, w, r, options); err != nil {
			http.Error(w, err.Error(), farm.AsError(err).Status)
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	running.Go(func() { _ = server.Serve(listener) })
	return "ws://" + listener.Addr().String() + path, func() {
		cancel()
		_ = server.Close()
		running.Wait()
		release()
	}, nil
}
