package connect

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"sync"
	"time"
)

const driverStartsWithin = 30 * time.Second

var driverStarted = regexp.MustCompile(`started successfully on port (\d+)`)

// driver is the chromedriver on the PATH. Selenium for JavaScript reads the variable that leads Playwright to the
// hub, and then starts no driver of its own, so the hub starts one for it.
type driver struct {
	// start returns the way to it. The first call starts it.
	start   func() (http.Handler, error)
	running sync.WaitGroup
}

// newDriver returns one that runs, once started, until life ends.
func newDriver(life context.Context) *driver {
	d := &driver{}
	d.start = sync.OnceValues(func() (http.Handler, error) {
		// A farm's Chrome is seldom of this machine's version, and a driver works with those near its own.
		cmd := exec.CommandContext(life, "chromedriver", "--port=0", "--disable-build-check")
		output, err := cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		defer d.running.Go(func() {
			_, _ = io.Copy(io.Discard, output)
			_ = cmd.Wait() // It ends by being killed.
		})
		defer time.AfterFunc(driverStartsWithin, func() { _ = cmd.Process.Kill() }).Stop()
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if found := driverStarted.FindStringSubmatch(lines.Text()); found != nil {
				return http.StripPrefix(hubPath, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + found[1]})), nil
			}
		}
		return nil, errors.New("it did not say which port it has")
	})
	return d
}

// ServeHTTP passes a WebDriver command on.
func (d *driver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	proxy, err := d.start()
	if err != nil {
		refuseWebDriver(w, "slowlane connect could not start chromedriver: "+err.Error()+
			". Put it on the PATH, or put env -u "+hubVariable+" before the command so that Selenium starts its own")
		return
	}
	proxy.ServeHTTP(w, r)
}

// refuseWebDriver answers in the form whose message WebDriver clients show.
func refuseWebDriver(w http.ResponseWriter, message string) {
	_ = writeJSON(w, http.StatusInternalServerError, object{"value": object{"error": "session not created", "stacktrace": "", "message": message}}) // strings always encode
}
