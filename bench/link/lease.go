package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/emulation/link"
)

// lease is a Chrome set up as the lease agent does it, showing the site's page.
type lease struct {
	*chrome.Browser
	emulator *emulate.Emulator // nil without a proxy
	site     *site
	tab      *chrome.Target
	cleanups []func()
}

func openLease(ctx context.Context, path string, proxied bool) (_ *lease, err error) {
	l := &lease{site: newSite()}
	l.cleanups = append(l.cleanups, l.site.Close)
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	options := chrome.Options{Path: path, Flags: []string{"--no-proxy-server"}}
	if options.Dir, err = os.MkdirTemp("", "chrome"); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, func() { _ = os.RemoveAll(options.Dir) })
	if proxied {
		if options.Proxy, err = link.Listen(link.Options{}); err != nil {
			return nil, err
		}
		options.Flags = nil
		l.cleanups = append(l.cleanups, func() { _ = options.Proxy.Close() })
	}
	if l.Browser, err = chrome.Launch(ctx, options); err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, l.Close)
	if proxied {
		l.emulator = emulate.New(l.Browser, slog.New(slog.DiscardHandler))
		l.cleanups = append(l.cleanups, func() { _ = l.emulator.Close() })
	}
	if l.tab, err = l.Tab(0); err != nil {
		return nil, err
	}
	url := l.site.URL + "/page.html"
	if err := chrome.Do(ctx, l.tab, page.Navigate, page.NavigateParams{URL: url}); err != nil {
		return nil, err
	}
	_, err = l.await(ctx, chrome.TypePage, url)
	return l, err
}

func (l *lease) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
}

// await returns a target once it has run the site's script.
func (l *lease) await(ctx context.Context, targetType, url string) (*chrome.Target, error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		for _, t := range l.Targets() {
			if t.Type != targetType || t.URL() != url {
				continue
			}
			// An error means that it is still loading.
			if ready, _ := eval[bool](ctx, t, `"bench" in globalThis`); ready {
				return t, nil
			}
		}
	}
	return nil, fmt.Errorf("wait for the %s at %s: %w", targetType, url, ctx.Err())
}

// kind is a kind of target, and how the page starts one.
type kind struct{ name, start, targetType, host, path string }

var kinds = []kind{
	{"Page", "", chrome.TypePage, "127.0.0.1", "/page.html"},
	{"Cross-site frame", "frame", chrome.TypeFrame, "localhost", "/page.html"},
	{"Popup", "popup", chrome.TypePage, "127.0.0.1", "/page.html?popup"},
	{"Dedicated worker", "worker", chrome.TypeWorker, "127.0.0.1", "/worker.js"},
	{"Shared worker", "shared", chrome.TypeSharedWorker, "127.0.0.1", "/worker.js"},
	{"Service worker", "service", chrome.TypeServiceWorker, "127.0.0.1", "/worker.js"},
}

// spawn returns a target of each of kinds.
func (l *lease) spawn(ctx context.Context) (targets []*chrome.Target, err error) {
	for _, k := range kinds {
		url := l.site.at(k.host) + k.path
		if k.start != "" {
			if _, err := eval[any](ctx, l.tab, "bench.%s(%q)", k.start, url); err != nil {
				return nil, err
			}
		}
		t, err := l.await(ctx, k.targetType, url)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// eval returns the value of an expression, which is T's zero for undefined.
func eval[T any](ctx context.Context, t *chrome.Target, format string, args ...any) (value T, err error) {
	expression := fmt.Sprintf(format, args...)
	var data jsonv2.Value
	if err := t.MainWorld().Eval(ctx, chrome.Script{Expression: expression, UserGesture: true}, &data); err != nil {
		return value, fmt.Errorf("%s: %w", expression, err)
	}
	if len(data) > 0 {
		err = jsonv2.Unmarshal(data, &value)
	}
	return value, err
}
