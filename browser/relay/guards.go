package relay

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"slowlane/farm"
)

// A value of the wrong type passes the guards: Chrome refuses it in its own words.

// splitScheme reads a URL's start as a browser does. scheme is "" for a relative one.
func splitScheme(url string) (scheme, rest string) {
	url = strings.TrimLeftFunc(withoutBreaks.Replace(url), func(r rune) bool { return r <= ' ' })
	scheme, rest, found := strings.Cut(url, ":")
	if !found || strings.ContainsAny(scheme, "/?#") {
		return "", url
	}
	return strings.ToLower(scheme), rest
}

var withoutBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")

// webURL reports whether a URL stays on the web, and off the disk and Chrome's own pages.
func webURL(url string) bool {
	switch scheme, rest := splitScheme(url); scheme {
	case "http", "https", "ws", "wss", "data", "javascript":
		return true
	case "about": // Chrome takes most others for chrome: pages.
		page, _, _ := strings.Cut(strings.ReplaceAll(rest, "?", "#"), "#")
		return page == "blank" || page == "srcdoc"
	case "blob", "filesystem":
		inner, _ := splitScheme(rest)
		return inner == "http" || inner == "https" || scheme == "blob" && strings.HasPrefix(rest, "null/")
	}
	return false
}

// localURL reports whether a URL is of the disk or of Chrome itself.
func localURL(url string) bool {
	scheme, _ := splitScheme(url)
	return strings.HasPrefix(scheme, "chrome") && scheme != "chrome-error" || slices.Contains([]string{"file", "devtools", "view-source"}, scheme)
}

func errURL(url string) error {
	return fmt.Errorf("%.100q is not an http(s), data:, blob: or about:blank URL; serve the page over HTTP, or set its content", url)
}

func (Filter) loads(p params) error {
	if url, _ := p["url"].(string); url != "" && !webURL(url) {
		return errURL(url)
	}
	return nil
}

// responds keeps a made-up response from redirecting to what loads refuses.
func (Filter) responds(p params) error {
	headers, err := objects(p["responseHeaders"], "name", "value")
	if encoded, ok := p["binaryResponseHeaders"].(string); ok {
		lines, bad := base64.StdEncoding.DecodeString(encoded)
		if bad != nil {
			return errors.New("binaryResponseHeaders is not base64")
		}
		for line := range strings.SplitSeq(string(lines), "\x00") {
			name, value, _ := strings.Cut(line, ":")
			headers = append(headers, params{"name": name, "value": value})
		}
	}
	for _, h := range headers {
		name, _ := h["name"].(string)
		if to, _ := h["value"].(string); strings.EqualFold(strings.TrimSpace(name), "Location") && localURL(to) {
			return errURL(to)
		}
	}
	return err
}

// downloads moves a directory that is outside the lease, and does not refuse it: Playwright names one as it connects.
func (f Filter) downloads(p params) error {
	path, _ := p["downloadPath"].(string)
	if _, named := p["downloadPath"]; named && !f.LocalFiles && !f.inside(path) {
		p["downloadPath"] = f.Dir
	}
	return nil
}

const sendContent = "send the file's content instead, with the upload step or Playwright's setInputFiles({name, mimeType, buffer})"

func (f Filter) uploads(p params) error {
	if f.LocalFiles {
		return nil
	}
	for _, name := range []string{"files", "paths"} {
		paths, _ := p[name].([]any)
		for _, item := range paths {
			if path, ok := item.(string); ok && !f.inside(path) {
				return fmt.Errorf("%.100q is not a file that this lease has downloaded; %s", path, sendContent)
			}
		}
	}
	return nil
}

// inside reports whether path is in Dir, as written and with its links followed.
func (f Filter) inside(path string) bool {
	if f.Dir == "" || path != filepath.Clean(path) || !strings.HasPrefix(path, f.Dir+"/") {
		return false
	}
	dir, dirErr := filepath.EvalSymlinks(f.Dir)
	target, err := filepath.EvalSymlinks(path)
	return dirErr == nil && err == nil && strings.HasPrefix(target, dir+"/")
}

// drags refuses even the lease's own files: Chrome opens a file that a page
// does not take, and a file: page may go to any other.
func (f Filter) drags(p params) error {
	data, _ := p["data"].(params)
	if err := spelling(data, "files", "items"); err != nil {
		return err
	}
	if files, _ := data["files"].([]any); len(files) > 0 && !f.LocalFiles {
		return errors.New("it drags files from the browser's disk; " + sendContent)
	}
	items, err := objects(data["items"], "mimeType", "data")
	for _, item := range items {
		text, _ := item["data"].(string)
		if kind, _ := item["mimeType"].(string); strings.EqualFold(kind, "text/uri-list") && (localURL(text) || slices.ContainsFunc(strings.Split(text, "\n"), localURL)) {
			return errURL(text)
		}
	}
	return err
}

// traces refuses Perfetto's own configuration, which can name an output file,
// and its system service, which sees the whole machine.
func (f Filter) traces(p params) error {
	if config, _ := p["perfettoConfig"].(string); !f.LocalFiles && (config != "" || p["tracingBackend"] == "system") {
		return errors.New("perfettoConfig and the system back end reach outside the lease; use traceConfig")
	}
	return nil
}

var contextEscapes = []string{"proxyServer", "proxyBypassList", "originsWithUniversalNetworkAccess"}

// makesContext also drops an empty proxyServer, which to Chrome means no proxy at all.
func (Filter) makesContext(p params) error {
	for _, name := range contextEscapes {
		if list, isList := p[name].([]any); p[name] != nil && p[name] != "" && (!isList || len(list) > 0) {
			return fmt.Errorf("a context cannot have its own %s; the farm's --upstream-proxy sets a proxy for all", name)
		}
		delete(p, name)
	}
	return nil
}

func (f Filter) throttlesCPU(p params) error {
	if rate, _ := p["rate"].(float64); f.NoEmulation && rate > 1 {
		return farm.ErrEmulationDisabled
	}
	return nil
}

// networkFigures each throttle when above 0. Clients send 0 and -1 to mean none.
var networkFigures = []string{"latency", "downloadThroughput", "uploadThroughput", "packetLoss", "packetQueueLength"}

func (f Filter) throttlesNetwork(p params) error {
	if !f.NoEmulation {
		return nil
	}
	rules, err := objects(p["matchedNetworkConditions"], append([]string{"offline"}, networkFigures...)...)
	for _, rule := range append(rules, p) {
		if rule["offline"] == true || slices.ContainsFunc(networkFigures, func(name string) bool { n, _ := rule[name].(float64); return n > 0 }) {
			return farm.ErrEmulationDisabled
		}
	}
	return err
}
