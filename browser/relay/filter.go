package relay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/chromedp"

	"slowlane/farm"
)

// Filter keeps a raw client inside its lease: behind the proxy, away from the
// disk, and off Chrome's own pages.
type Filter struct {
	// Dir is the one directory that the client may name. Its downloads go there.
	Dir string
	// LocalFiles lets it name any path, as the browser runs on its user's behalf.
	LocalFiles bool
	// NoEmulation refuses its throttles.
	NoEmulation bool
}

// params are a command's, parsed.
type params = map[string]any

// A guard judges one command's params, and may change them.
type guard struct {
	// reads lists the names that check looks at.
	reads []string
	check func(Filter, params) error
}

const (
	whyTunnel   = "it would carry commands past the farm; attach with flatten: true"
	whyNetwork  = "it would connect round the lease's proxy"
	whyInternal = "it would open Chrome's own pages"
	whyDisk     = "it would load code or files from the browser's disk"
)

// The tables are in lower case, so that nothing rests on Chrome minding case.
var (
	// refused holds commands and whole domains.
	refused = map[string]string{
		"target.sendmessagetotarget": whyTunnel, "target.exposedevtoolsprotocol": whyTunnel,
		"target.setremotelocations": whyNetwork, "tethering": whyNetwork, "cast": whyNetwork,
		"target.opendevtools": whyInternal, "browser.executebrowsercommand": whyInternal,
		"extensions": whyDisk, "pwa": whyDisk,
	}

	// knownDomains are those whose commands the tables were written for. What a
	// later Chrome adds may reach the disk in ways of its own.
	knownDomains = strings.Fields(`accessibility ads animation audits autofill backgroundservice bluetoothemulation browser cachestorage
		console crashreportcontext css database debugger deviceaccess deviceorientation digitalcredentials dom domdebugger domsnapshot
		domstorage emulation eventbreakpoints fedcm fetch filesystem findinpage headlessexperimental heapprofiler indexeddb input inspector
		io layertree log media memory network overlay page performance performancetimeline preload profiler runtime schema security
		serviceworker smartcardemulation storage systeminfo target tracing webaudio webauthn webmcp`)

	loads     = guard{[]string{"url"}, Filter.loads}
	downloads = guard{[]string{"downloadPath"}, Filter.downloads}
	uploads   = guard{[]string{"files", "paths"}, Filter.uploads}
	responds  = guard{[]string{"responseHeaders", "binaryResponseHeaders"}, Filter.responds}
	throttles = guard{append([]string{"offline", "matchedNetworkConditions"}, networkFigures...), Filter.throttlesNetwork}

	guards = map[string]guard{
		"page.navigate": loads, "target.createtarget": loads, "network.loadnetworkresource": loads,
		"fetch.continuerequest": loads, "network.continueinterceptedrequest": loads,
		"fetch.fulfillrequest": responds, "fetch.continueresponse": responds,
		"browser.setdownloadbehavior": downloads, "page.setdownloadbehavior": downloads,
		"dom.setfileinputfiles": uploads, "page.handlefilechooser": uploads,
		"input.dispatchdragevent":          {[]string{"data"}, Filter.drags},
		"tracing.start":                    {[]string{"perfettoConfig", "tracingBackend"}, Filter.traces},
		"target.createbrowsercontext":      {contextEscapes, Filter.makesContext},
		"emulation.setcputhrottlingrate":   {[]string{"rate"}, Filter.throttlesCPU},
		"network.emulatenetworkconditions": throttles, "network.emulatenetworkconditionsbyrule": throttles,
		"network.overridenetworkstate": throttles,
	}
)

// apply returns the params to send on, or why the command is refused. Those of
// a guarded command are written anew, so Chrome reads just what was judged.
func (f Filter) apply(method string, raw jsonv2.Value) (jsonv2.Value, error) {
	domain, name, _ := strings.Cut(method, ".")
	if !plainName(domain) || !plainName(name) {
		return nil, &cdproto.Error{Code: codeNoMethod, Message: fmt.Sprintf("'%.100s' wasn't found", method)}
	}
	domain, key := strings.ToLower(domain), strings.ToLower(method)
	if why := refused[key] + refused[domain]; why != "" {
		return nil, refusal(method, errors.New(why))
	}
	if !f.LocalFiles && !slices.Contains(knownDomains, domain) {
		return nil, &cdproto.Error{Code: codeNoMethod, Message: fmt.Sprintf("'%.100s' wasn't found among the domains that Slowlane relays", method)}
	}
	g, guarded := guards[key]
	if !guarded || len(raw) == 0 {
		return raw, nil
	}
	var p params
	err := jsonv2.Unmarshal(raw, &p, chromedp.DefaultUnmarshalOptions)
	if err == nil {
		err = spelling(p, g.reads...)
	}
	if err == nil {
		err = g.check(f, p)
	}
	if err != nil {
		return nil, refusal(method, err)
	}
	return jsonv2.Marshal(p, chromedp.DefaultMarshalOptions)
}

// refusal starts with the farm's stable code, as CDP's own are only numbers.
func refusal(method string, why error) error {
	if e, ok := errors.AsType[*farm.Error](why); ok {
		return fmt.Errorf("%s: %s. %s", e.Code, e.Message, e.Hint)
	}
	return fmt.Errorf("cdp_denied: Slowlane refuses %.100s: %w", method, why)
}

func plainName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_'
	})
}

// spelling refuses a name that another parser might take for one of those that are read.
func spelling(p params, reads ...string) error {
	for name := range p {
		if !plainName(name) || slices.ContainsFunc(reads, func(r string) bool { return r != name && strings.EqualFold(r, name) }) {
			return fmt.Errorf("%.50q is not how CDP spells a parameter", name)
		}
	}
	return nil
}

// objects returns the objects in a list, whose names are checked as by spelling.
func objects(list any, reads ...string) (found []params, err error) {
	items, _ := list.([]any)
	for _, item := range items {
		if p, ok := item.(params); ok {
			found, err = append(found, p), errors.Join(err, spelling(p, reads...))
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
