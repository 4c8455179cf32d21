package chrome

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"slowlane/farm"
)

// usualNames are in the order of preference. The headless shell comes first, as it starts fastest.
var usualNames = []string{
	"chromium-headless-shell", "chrome-headless-shell", "chromium", "chromium-browser", "google-chrome-stable", "google-chrome",
	"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", "/Applications/Chromium.app/Contents/MacOS/Chromium",
}

// Installed returns the paths of this machine's Chromes, the preferred one first.
func Installed() (paths []string) {
	for _, name := range usualNames {
		if path, err := exec.LookPath(name); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Find returns the path of the Chrome to run: the one named, or else the first that is installed.
func Find(name string) (string, error) {
	missing := farm.Errorf(http.StatusServiceUnavailable, farm.CodeChromeMissing, "no Chrome or Chromium is installed")
	if name != "" {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
		missing.Message = fmt.Sprintf("there is no Chrome at %q", name)
	} else if installed := Installed(); len(installed) > 0 {
		return installed[0], nil
	}
	install := "sudo apt-get install chromium-headless-shell"
	if runtime.GOOS == "darwin" {
		install = "brew install --cask google-chrome"
	}
	return "", missing.WithHint("Install one (%s), or give its path with --chrome.", install)
}

// Chrome's own services would otherwise use the lease's link and CPU.
var disabledFeatures = []string{
	"AimEnabled", "AutofillServerCommunication", "CertificateTransparencyComponentUpdater", "DialMediaRouteProvider",
	"GlobalMediaControls", "HttpsUpgrades", "InterestFeedContentSuggestions", "LensOverlay", "MediaRouter",
	"NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch", "PrivacySandboxSettings4", "Translate",
	// The full browser draws its address bar's popups ahead, in a renderer that takes more CPU than all the rest of a start.
	"WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup",
}

func commandLine(o Options, sandboxed bool, pin string) []string {
	const nowhere = "https://127.0.0.1:1/"
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + filepath.Join(o.Dir, "profile"),
		"--window-size=1280,720", "--hide-scrollbars", "--mute-audio", "--force-color-profile=srgb",
		"--no-first-run", "--no-default-browser-check", "--password-store=basic", "--use-mock-keychain",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-default-apps",
		"--disable-extensions", "--disable-component-extensions-with-background-pages", "--disable-domain-reliability",
		"--disable-breakpad", "--disable-crash-reporter", "--disable-client-side-phishing-detection", "--disable-field-trial-config",
		"--disable-features=" + strings.Join(disabledFeatures, ","),
		// No switch stops the full browser's sign-in, update and push checks, so they go to a port that Chrome refuses to dial.
		"--gaia-url=" + nowhere, "--component-updater=url-source=" + nowhere, "--gcm-checkin-url=" + nowhere,
		"--disable-gpu", "--disable-hang-monitor", "--disable-popup-blocking", "--disable-prompt-on-repost",
		// Chrome would silently drop a click that comes before a new page's first frame.
		"--allow-pre-commit-input",
		// An error page would ask for its URL again, in the middle of a step.
		"--disable-auto-reload",
		// Every tab runs as if it were in front.
		"--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding",
		// The headless shell does not isolate sites unless told to.
		"--site-per-process",
		// Nor does it keep pages for the back button, as a phone does.
		"--enable-bfcache",
		// QUIC is UDP, which would go round the proxy.
		"--disable-quic",
		// So is most of WebRTC. The headless shell reads the first switch, and the full browser the second.
		"--force-webrtc-ip-handling-policy=disable_non_proxied_udp", "--webrtc-ip-handling-policy=disable_non_proxied_udp",
	}
	if !sandboxed {
		args = append(args, "--no-sandbox")
	}
	if o.Proxy != nil {
		args = append(args, "--proxy-server=socks5://"+o.Proxy.Addr(), "--proxy-bypass-list=<-loopback>", "--ignore-certificate-errors-spki-list="+pin)
	}
	return append(append(args, o.Flags...), "about:blank")
}

// environment keeps Chrome's files in dir and the farm's secrets out of Chrome.
func environment(dir string) []string {
	temp := dir
	if runtime.GOOS == "linux" && len(dir) > 60 {
		temp = "/proc/self/cwd" // The same place, by a name that is short enough for Chrome's socket.
	}
	env := []string{"TMPDIR=" + temp, "XDG_CONFIG_HOME=" + dir, "XDG_CACHE_HOME=" + dir, "XDG_DATA_HOME=" + dir}
	if runtime.GOOS == "darwin" { // Chrome hangs there without the real home's keychain.
		env = append(env, "HOME="+os.Getenv("HOME"))
	} else {
		env = append(env, "HOME="+dir)
	}
	for _, name := range []string{"PATH", "LANG", "LD_LIBRARY_PATH", "FONTCONFIG_PATH", "FONTCONFIG_FILE", "CHROME_DEVEL_SANDBOX"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// startFailure explains a Chrome that exited before it answered.
func startFailure(path, stderr string, sandboxed bool) error {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	last := lines[len(lines)-1]
	if i := slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "FATAL") }); i >= 0 {
		last = lines[i]
	}
	if lower := strings.ToLower(stderr); sandboxed && (strings.Contains(lower, "sandbox") || strings.Contains(lower, "namespace")) {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeSandboxUnavailable, "Chrome's sandbox cannot start here: %.300s", last).
			WithHint("Allow unprivileged user namespaces, or install chromium-sandbox. --no-sandbox runs without it, for pages that you trust.")
	}
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeChromeFailed, "%s exited as it started: %.300s", filepath.Base(path), last).
		WithHint("Check that --chrome names a Chrome or Chromium, and run slowlane doctor.")
}

// tail keeps the last few KB written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-8192):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
