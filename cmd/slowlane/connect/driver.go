package connect

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	driverStartsWithin = 30 * time.Second
	driverTries        = 20
)

// chromedriver picks a port that is free for IPv6, and exits if another program has that number for IPv4.
var errPortTaken = errors.New("every port that it picked was taken")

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
		port, err := d.launch(life)
		for try := 1; try < driverTries && errors.Is(err, errPortTaken); try++ {
			port, err = d.launch(life)
		}
		if err != nil {
			return nil, err
		}
		return http.StripPrefix(hubPath, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})), nil
	})
	return d
}

// launch starts a chromedriver, and returns the port that it chose.
func (d *driver) launch(life context.Context) (string, error) {
	// A farm's Chrome is seldom of this machine's version, and a driver works with those near its own.
	cmd := exec.CommandContext(life, "chromedriver", "--port=0", "--disable-build-check")
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer d.running.Go(func() {
		_, _ = io.Copy(io.Discard, output)
		_ = cmd.Wait() // It ends by being killed.
	})
	defer time.AfterFunc(driverStartsWithin, func() { _ = cmd.Process.Kill() }).Stop()
	var last string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		last = lines.Text()
		if found := driverStarted.FindStringSubmatch(last); found != nil {
			return found[1], nil
		}
		if strings.Contains(last, "port not available") {
			return "", errPortTaken
		}
	}
	return "", fmt.Errorf("it did not say which port it has; its last line was %q", last)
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
