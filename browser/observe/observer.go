package observe

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/chrome"
	"slowlane/browser/sourcemap"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/clip"
)

// What Chrome keeps of a tab's response bodies.
const (
	maxBodyBytes   = 16 << 20
	maxBodiesBytes = 64 << 20
)

// Pages is what the observer needs of the driver that acts on the pages. A
// tabID of 0 is the current tab.
type Pages interface {
	Snapshot(ctx context.Context, tabID int, target, query string) (string, error)
	Text(ctx context.Context, tabID int, target, query string) (string, error)
	Actions() (log []farm.Action, dropped int)
	// Box scrolls an element into view and locates it in the top document.
	Box(ctx context.Context, tabID int, target string) (x, y, width, height float64, err error)
	// Labels lists the controls that can be seen.
	Labels(ctx context.Context, tabID int) ([]farm.Label, error)
	CurrentTab() int
	// Blocked returns why a command to the tab would hang, or nil.
	Blocked(tabID int) error
	Tab(id int) (*chrome.Target, error)
	TabIDs() []int
}

// Options connect an Observer to the rest of its lease.
type Options struct {
	// Files receives HARs, PDFs and downloads.
	Files *Files
	// Conditions returns those in force for a tab, or for the lease if tabID is 0.
	Conditions func(tabID int) emulation.Report
	// Fidelity judges the time from since until now.
	Fidelity func(since time.Time) farm.Fidelity
	// Client, if set, fetches the source maps by which errors are shown in their original names.
	Client *http.Client
	// Context, if set, is the private context to watch instead of what users see.
	// Its downloads are not kept, and its records carry no tab numbers.
	Context cdp.BrowserContextID
}

// Observer watches all that is not private in one browser, or one private context.
type Observer struct {
	// Fixed after construction.
	browser *chrome.Browser
	options Options
	network *Recorder
	maps    *sourcemap.Resolver
	stop    func()

	journal   journal
	downloads downloads
	cursors   cursors

	mu                sync.Mutex
	conditionsChanged time.Time
}

// New starts to observe. It only queues commands, and waits for no answer.
func New(b *chrome.Browser, options Options) *Observer {
	o := &Observer{browser: b, options: options}
	o.journal.init()
	o.network = newRecorder(b, o.watches, o.journal.requestFailed)
	o.maps = sourcemap.NewResolver(o.network.Script, options.Client)
	if options.Context == "" {
		o.downloads.start(b, options.Files, o.journal.next)
	}
	o.stop = b.Watch(chrome.Hook{Attached: o.attach})
	return o
}

func (o *Observer) watches(t *chrome.Target) bool {
	if o.options.Context != "" {
		return t.Context == o.options.Context
	}
	return !t.Private
}

// Network is the record of the requests.
func (o *Observer) Network() *Recorder { return o.network }

// Maps finds the source maps of the scripts among them.
func (o *Observer) Maps() *sourcemap.Resolver { return o.maps }

func (o *Observer) attach(t *chrome.Target) {
	if !o.watches(t) {
		return
	}
	o.journal.attach(t)
	if t.HasDOM() {
		instrument(t)
	}
	if t.Type == chrome.TypePage {
		// Bodies would else go with the renderer at the next navigation.
		chrome.Send(t, network.ConfigureDurableMessages, network.ConfigureDurableMessagesParams{
			MaxTotalBufferSize: new(int64(maxBodiesBytes)), MaxResourceBufferSize: new(int64(maxBodyBytes)),
		})
	}
}

// Close stops observing, and waits for the downloads that are being kept.
func (o *Observer) Close() {
	o.stop()
	o.network.Close()
	o.downloads.close()
}

// ConditionsChanged lets timing replies warn of pages that loaded before now.
func (o *Observer) ConditionsChanged() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.conditionsChanged = time.Now()
}

// Mark returns the present position in the buffers, for Since.
func (o *Observer) Mark() uint64 { return uint64(o.journal.position()) }

// Since returns a line for each error after mark, and the downloads that began
// or ended after it.
func (o *Observer) Since(mark uint64) (lines []string, downloads []farm.StepDownload) {
	entries, _ := o.journal.read(&o.journal.errors)
	ctx, cancel := context.WithTimeout(context.Background(), translateLinesWithin)
	defer cancel()
	translate := o.maps.Translator(ctx)
	for _, e := range entries {
		if e.ID > int(mark) {
			lines = append(lines, errorLine(e.Text, translate))
		}
	}
	for _, d := range o.downloads.since(int(mark)) {
		downloads = append(downloads, farm.StepDownload{Name: d.Name, State: d.State, ArtifactID: d.ArtifactID, Bytes: d.Bytes})
	}
	return lines, downloads
}

// Observe answers one page of an observation.
func (o *Observer) Observe(ctx context.Context, pages Pages, r farm.ObserveRequest) (*farm.Observation, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	c := call{o, pages, r}
	budget := cmp.Or(r.MaxChars, farm.DefaultReplyChars)
	kind := r.What
	if r.Secrets && slices.Contains([]string{"tabs", "logs", "errors"}, kind) {
		kind += " with secrets" // a viewer may continue these, and can guess a cursor
	}
	cursor, isForViewers := strings.CutPrefix(r.Cursor, farm.ViewersCursor)
	if isForViewers = kind == "network_waterfall" && (isForViewers || r.Cursor == "" && !r.SeesMore()); isForViewers {
		kind += " as viewers see it"
	}
	var reply *farm.Observation
	var err error
	if r.Cursor != "" {
		reply, err = o.cursors.resume(ctx, kind, cursor, budget)
	} else if result, failure := c.take(ctx); failure != nil {
		return nil, failure
	} else {
		reply, err = o.cursors.begin(ctx, kind, result, budget)
	}
	if err == nil && isForViewers && reply.Cursor != "" {
		reply.Cursor = farm.ViewersCursor + reply.Cursor
	}
	return reply, err
}

// call is one request to an Observer.
type call struct {
	*Observer
	pages Pages
	farm.ObserveRequest
}

func (c call) take(ctx context.Context) (result, error) {
	switch c.What {
	case "snapshot":
		text, err := c.pages.Snapshot(ctx, c.TabID, c.Target, c.Query)
		return pagedText(text), err
	case "text":
		text, err := c.pages.Text(ctx, c.TabID, c.Target, c.Query)
		return pagedText(text), err
	case "screenshot":
		return c.screenshot(ctx)
	case "pdf":
		return c.pdf(ctx)
	case "tabs":
		return c.tabs(ctx)
	case "logs":
		return c.log(ctx, &c.journal.logs, func(o *farm.Observation) *[]farm.LogEntry { return &o.Logs }), nil
	case "errors":
		return c.log(ctx, &c.journal.errors, func(o *farm.Observation) *[]farm.LogEntry { return &o.Errors }), nil
	case "network_waterfall":
		return c.waterfall()
	case "network_body":
		return c.body(ctx)
	case "har":
		return c.har(ctx)
	case "vitals":
		return c.vitals(ctx)
	case "performance":
		return c.performance(ctx)
	case "storage":
		return c.storage(ctx)
	case "actions":
		return c.actions(), nil
	default:
		list, dropped := c.downloads.list()
		for i := range list {
			list[i].URL = c.text(list[i].URL)
		}
		return pagedList(farm.Observation{Dropped: dropped}, matching(c, list), func(o *farm.Observation) *[]farm.Download { return &o.Downloads }), nil
	}
}

// text is a URL or a message as the call may show it. It comes before any query, which would else
// tell of a secret letter by letter.
func (c call) text(s string) string {
	if c.Secrets {
		return s
	}
	return c.browser.Secrets.Text(s)
}

func (c call) matches(text string) bool {
	return c.Query == "" || strings.Contains(strings.ToLower(text), strings.ToLower(c.Query))
}

// matching keeps the entries whose line holds the query.
func matching[T interface{ String() string }](c call, entries []T) (kept []T) {
	for _, e := range entries {
		if c.Query == "" || c.matches(e.String()) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (c call) inTab(tabID int) bool { return c.TabID == 0 || c.TabID == tabID }

func (c call) tabs(ctx context.Context) (result, error) {
	// Chrome does not announce a change of title.
	now, err := cdp.Call(ctx, c.browser.Root(), target.GetTargets, target.GetTargetsParams{})
	if err != nil {
		return result{}, err
	}
	var list []farm.TabInfo
	current := c.pages.CurrentTab()
	for _, id := range c.pages.TabIDs() {
		t, err := c.pages.Tab(id)
		if err != nil {
			continue
		}
		i := slices.IndexFunc(now.TargetInfos, func(info *target.Info) bool { return info.TargetID == t.ID })
		if i < 0 || !c.inTab(id) {
			continue
		}
		shown := now.TargetInfos[i]
		info := farm.TabInfo{ID: id, URL: clip.JSON(c.text(shown.URL), 2000), Title: clip.JSON(c.text(shown.Title), 200), Current: id == current}
		if opener := c.browser.Target(t.OpenerID); opener != nil {
			info.OpenerID = opener.TabID
		}
		if err := c.pages.Blocked(id); err != nil {
			info.Blocked = clip.JSON(c.text(err.Error()), 300)
		}
		list = append(list, info)
	}
	return pagedList(farm.Observation{}, matching(c, list), func(o *farm.Observation) *[]farm.TabInfo { return &o.Tabs }), nil
}

func (c call) log(ctx context.Context, buffer *ring[farm.LogEntry], field func(*farm.Observation) *[]farm.LogEntry) result {
	entries, dropped := c.journal.read(buffer)
	entries = slices.DeleteFunc(entries, func(e farm.LogEntry) bool { return e.ID <= c.After || !c.inTab(e.TabID) })
	ctx, cancel := context.WithTimeout(ctx, translateWithin)
	defer cancel()
	translate := c.maps.Translator(ctx)
	for i, e := range entries {
		if e.Level == "error" {
			e = inOriginalNames(e, translate)
		}
		entries[i].Text, entries[i].At = c.text(e.Text), c.text(e.At)
	}
	return pagedList(farm.Observation{Dropped: dropped}, matching(c, entries), field)
}

func (c call) actions() result {
	all, dropped := c.pages.Actions()
	var log []farm.Action
	for _, a := range all {
		a.URL, a.Value = clip.JSON(a.URL, 500), clip.JSON(a.Value, maxLogChars)
		if jsonSize(a) > farm.DefaultReplyChars/2 {
			a.Locator, a.To = nil, nil
		}
		if a.Seq > c.After && c.inTab(a.TabID) {
			log = append(log, a)
		}
	}
	return pagedList(farm.Observation{Dropped: dropped}, matching(c, log), func(o *farm.Observation) *[]farm.Action { return &o.Actions })
}

// timed starts a reply that holds timings taken from since on.
func (c call) timed(tabID int, since time.Time) farm.Observation {
	conditions, fidelity := c.options.Conditions(tabID), c.options.Fidelity(since)
	// The rest does not bear on timings, and may be long.
	conditions.UserAgent, conditions.Warning, conditions.Tabs = "", "", nil
	reply := farm.Observation{Conditions: &conditions, Fidelity: &fidelity}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conditionsChanged.After(since) {
		reply.Warning = "the conditions changed after the first of these timings began"
	}
	return reply
}

// pagePatience is how long a page has to answer.
const pagePatience = 25 * time.Second

// withTab runs ask, which needs answers from the tab's page. It gives up when
// a dialog opens, the tab crashes, or the page stays busy.
func (c call) withTab(ctx context.Context, ask func(context.Context, *chrome.Target) error) error {
	tab, err := c.pages.Tab(c.TabID)
	if err != nil {
		return err
	}
	if err := c.pages.Blocked(tab.TabID); err != nil {
		return err
	}
	askCtx, cancel := context.WithTimeout(ctx, pagePatience)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- ask(askCtx, tab) }()
	for poll := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-poll:
			if c.pages.Blocked(tab.TabID) != nil {
				cancel()
			}
		case err := <-done:
			if err == nil {
				return nil
			}
			return cmp.Or(c.pages.Blocked(tab.TabID), explain(tab, err))
		}
	}
}

func explain(tab *chrome.Target, err error) error {
	switch {
	case errors.Is(err, chrome.ErrDetached):
		return farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "tab %d has closed", tab.TabID).WithHint("Observe tabs to see those that are open.")
	case errors.Is(err, context.DeadlineExceeded):
		return farm.Errorf(http.StatusGatewayTimeout, farm.CodePageBusy, "tab %d did not answer in time", tab.TabID).
			WithHint("It may be loading, or held by a script. Wait, reload it or close it; logs, errors and the waterfall still answer.")
	}
	if e, ok := errors.AsType[*cdproto.Error](err); ok {
		return farm.Errorf(http.StatusConflict, farm.CodeObserveFailed, "tab %d could not be observed: %.200s", tab.TabID, e.Message).
			WithHint("It may have been navigating. Try again.")
	}
	return err
}
