package relay

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// filtered returns the params that Chrome would get for "METHOD PARAMS".
func filtered(f Filter, command string) (string, error) {
	method, params, _ := strings.Cut(command, " ")
	quoted, _ := json.Marshal(method)
	m, err := parseCommand([]byte(`{"id":1,"method":` + string(quoted) + `,"params":` + params + `}`))
	if err != nil {
		return "", err
	}
	sent, err := f.apply(m.Method, m.Params)
	return string(sent), err
}

// Who is refused a command.
const (
	nobody = iota
	ungranted
	confined
	everybody
)

var commands = map[int][]string{
	nobody: {
		`Page.navigate {"url":"https://shop.test/file:"}`, `Page.navigate {"url":"about:blank#x"}`, `Page.navigate {"url":"data:text/html,x"}`,
		`Page.navigate {"url":"blob:http://shop.test/1"}`, `Target.createTarget {"url":""}`, `Page.enable null`,
		`Target.createBrowserContext {"disposeOnDetach":true}`, `Fetch.continueRequest {"requestId":"1"}`,
		`Fetch.fulfillRequest {"responseHeaders":[{"name":"Location","value":"/file:x"}]}`,
		`DOM.setFileInputFiles {"files":["DIR/saved"]}`, `DOM.setFileInputFiles {"files":[]}`, `Tracing.start {"traceConfig":{}}`,
		`Input.dispatchDragEvent {"data":{"items":[{"mimeType":"text/plain","data":"file: a word"}],"files":[]}}`,
		`Runtime.evaluate {"expression":"1 //# sourceURL=file:///script.js"}`, `Debugger.setBreakpointByUrl {"url":"file:///script.js"}`,
		`Emulation.setCPUThrottlingRate {"rate":1}`, `Emulation.setDeviceMetricsOverride {"width":800}`,
		`Network.emulateNetworkConditions {"offline":false,"latency":0,"downloadThroughput":-1,"uploadThroughput":0}`,
		`Network.emulateNetworkConditionsByRule {"offline":false,"matchedNetworkConditions":[]}`,
	},
	ungranted: {
		`Emulation.setCPUThrottlingRate {"rate":1.5}`, `Emulation.setCPUThrottlingRate {"r\u0061te":4e0}`,
		`Network.emulateNetworkConditions {"offline":true}`, `Network.overrideNetworkState {"latency":5}`,
		`Network.emulateNetworkConditionsByRule {"matchedNetworkConditions":[{"latency":0},{"uploadThroughput":9}]}`,
	},
	confined: {
		`DOM.setFileInputFiles {"files":["DIR/saved","DIR-sibling/saved"]}`, `DOM.setFileInputFiles {"files":["DIR/../outside"]}`,
		`DOM.setFileInputFiles {"files":["DIR/link"]}`, `DOM.setFileInputFiles {"files":["saved"]}`, `Page.handleFileChooser {"paths":["/"]}`,
		`Input.dispatchDragEvent {"data":{"items":[],"files":["DIR/saved"]}}`,
		`Tracing.start {"perfettoConfig":"AA=="}`, `Tracing.start {"tracingBackend":"system"}`, `NewDomain.readFile {}`,
	},
	everybody: {
		`Page.navigate {"url":"file:///a"}`, `Page.navigate {"url":" \u0001FI\tLE:///a"}`, `Page.navigate {"\u0075rl":"\u0066ile:/a"}`,
		`Page.navigate {"url":"view-source:http://shop.test"}`, `Page.navigate {"url":"about:version"}`, `Page.navigate {"url":"blob:file:///a"}`,
		`Target.createTarget {"url":"chrome://version"}`, `Target.createTarget {"url":"/a"}`, `Network.loadNetworkResource {"url":"devtools://devtools/"}`,
		`Fetch.continueRequest {"url":"file:///a"}`, `Fetch.fulfillRequest {"responseHeaders":[{"name":"location","value":"file:///a"}]}`,
		`Fetch.continueResponse {"binaryResponseHeaders":"TG9jYXRpb246IGZpbGU6Ly8vYQ=="}`,
		`Input.dispatchDragEvent {"data":{"items":[{"mimeType":"text/uri-list","data":"#\r\nfile:///a"}]}}`,
		`Page.navigate {"url":"file:///a","url":"http://shop.test"}`, `Page.navigate {"url":"http://shop.test","URL":"file:///a"}`,
		`Page.navigate {"url\u0000":"file:///a"}`, `page.NAVIGATE {"url":"file:///a"}`, "Page.navigate\x00 {}",
		`Input.dispatchDragEvent {"data":{"Files":["/a"]}}`,
		`Target.createBrowserContext {"proxyServer":"direct://"}`, `Target.createBrowserContext {"proxyBypassList":"*"}`,
		`Target.createBrowserContext {"originsWithUniversalNetworkAccess":["http://shop.test"]}`,
		`Target.sendMessageToTarget {}`, `Target.exposeDevToolsProtocol {}`, `Target.setRemoteLocations {}`, `Target.openDevTools {}`,
		`Tethering.bind {}`, `Extensions.loadUnpacked {}`, `PWA.launchFilesInApp {}`,
	},
}

func TestFilter(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "client")
	for _, err := range []error{
		os.Mkdir(dir, 0o700), os.Mkdir(dir+"-sibling", 0o700), os.WriteFile(dir+"/saved", nil, 0o600), os.WriteFile(dir+"-sibling/saved", nil, 0o600),
		os.WriteFile(root+"/outside", nil, 0o600), os.Symlink(root+"/outside", dir+"/link"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for who, list := range commands {
		for _, command := range list {
			for f, refused := range map[Filter]bool{
				{Dir: dir, LocalFiles: true}: who == everybody,
				{Dir: dir}:                   who == everybody || who == confined,
				{Dir: dir, LocalFiles: true, NoEmulation: true}: who == everybody || who == ungranted,
			} {
				_, err := filtered(f, strings.ReplaceAll(command, "DIR", dir))
				if (err != nil) != refused || err != nil && who == ungranted && !strings.HasPrefix(err.Error(), "emulation_disabled: ") {
					t.Errorf("%s under %+v: got %v, want refused: %v", command, f, err, refused)
				}
			}
		}
	}

	for _, c := range []struct {
		Filter
		command, want string
	}{
		{Filter{Dir: "/lease"}, `Browser.setDownloadBehavior {"downloadPath":"/mine"}`, `{"downloadPath":"/lease"}`},
		{Filter{Dir: "/lease"}, `Page.setDownloadBehavior {"downloadPath":"/lease/../mine"}`, `{"downloadPath":"/lease"}`},
		{Filter{LocalFiles: true}, `Browser.setDownloadBehavior {"downloadPath":"/mine"}`, `{"downloadPath":"/mine"}`},
		{Filter{LocalFiles: true}, `Target.createBrowserContext {"proxyServer":"","proxyBypassList":null}`, `{}`},
	} {
		if got, err := filtered(c.Filter, c.command); got != c.want {
			t.Errorf("%s became %s, %v; want %s", c.command, got, err, c.want)
		}
	}
}

// What passes is read again by a second parser, one that minds neither case nor repeated names.
func FuzzFilter(f *testing.F) {
	for _, list := range commands {
		for _, command := range list {
			f.Add(command)
		}
	}
	f.Add(`Browser.setDownloadBehavior {"downloadPath":"/mine"}`)
	f.Fuzz(func(t *testing.T, command string) {
		sent, err := filtered(Filter{Dir: "/no-such-lease", NoEmulation: true}, command)
		if err != nil {
			return
		}
		var p struct {
			URL, DownloadPath string
			ProxyServer       *string
			Files             []any
			Rate              float64
		}
		_ = json.Unmarshal([]byte(sent), &p) // Chrome refuses a value of the wrong type.
		escapes := false
		switch method, _, _ := strings.Cut(strings.ToLower(command), " "); method {
		case "page.navigate", "target.createtarget", "fetch.continuerequest":
			u, err := url.Parse(strings.TrimSpace(p.URL))
			escapes = err == nil && (u.Scheme == "file" || u.Scheme == "chrome" || u.Scheme == "view-source")
		case "target.createbrowsercontext":
			escapes = p.ProxyServer != nil
		case "browser.setdownloadbehavior":
			escapes = p.DownloadPath != "" && p.DownloadPath != "/no-such-lease"
		case "dom.setfileinputfiles":
			for _, file := range p.Files {
				_, isPath := file.(string)
				escapes = escapes || isPath
			}
		case "emulation.setcputhrottlingrate":
			escapes = p.Rate > 1
		case "target.sendmessagetotarget", "target.exposedevtoolsprotocol":
			escapes = true
		}
		if escapes {
			t.Fatalf("%s passed as %s", command, sent)
		}
	})
}
