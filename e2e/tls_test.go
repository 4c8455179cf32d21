package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// writeCertificate makes a self-signed certificate for 127.0.0.1, and returns a client that trusts it alone.
func writeCertificate(t *testing.T, certPath, keyPath string) *http.Client {
	key := mustGet(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mustGet(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)})
	ft.Must(t, os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: mustGet(x509.MarshalPKCS8PrivateKey(key))(t)}), 0o600))
	// As Notepad saves it.
	ft.Must(t, os.WriteFile(certPath, []byte("\uFEFF"+strings.ReplaceAll(string(cert), "\n", "\r\n")), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestTLSWithAPrivateAuthority(t *testing.T) {
	dir := ft.TempDir(t)
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	first := writeCertificate(t, cert, key)
	f := ft.API(t, "--tls-cert", cert, "--tls-key", key)
	f.Worker("--tls-ca", cert)
	reach := func(c *http.Client) error {
		resp, err := c.Get(f.URL() + "/healthz")
		if err == nil {
			err = resp.Body.Close()
		}
		return err
	}

	if r := f.CLI("session", "list"); r.Code != 3 || !strings.Contains(r.Stderr, "--tls-ca") {
		t.Errorf("without the authority: %+v", r)
	}
	r := f.CLI("audit", serveLeaseSite(t)+"/page.html", "--tls-ca", cert, "--json", "--cpu-rate", "1", "--network", "No Throttle")
	if report := decodeAudit(t, r.Stdout).Report; report == nil || len(report.Artifacts) < 2 {
		t.Errorf("the worker's files did not arrive: %.2000v", r)
	}
	var s farm.Session
	ft.Must(t, json.Unmarshal([]byte(f.CLI("session", "open", "--tls-ca", cert, "--json").Stdout), &s))
	defer f.CLI("session", "close", s.ID, "--tls-ca", cert)
	socket, _, err := websocket.Dial(t.Context(), s.CDPURL, &websocket.DialOptions{HTTPClient: first})
	ft.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	ft.Must(t, socket.Write(t.Context(), websocket.MessageText, []byte(`{"id": 1, "method": "Browser.getVersion"}`)))
	if _, reply, err := socket.Read(t.Context()); err != nil || !strings.Contains(string(reply), "Chrome") || !strings.HasPrefix(s.CDPURL, "wss://") {
		t.Errorf("%s answered %s, %v", s.CDPURL, reply, err)
	}

	ft.Must(t, os.WriteFile(key, []byte("half written"), 0o600))
	ft.Eventually(t, func() error {
		ft.Must(t, reach(first))
		if !strings.Contains(f.Process.Output(), "the old one stays") {
			return os.ErrNotExist
		}
		return nil
	})
	second := writeCertificate(t, cert, key)
	ft.Eventually(t, func() error { return reach(second) })

	for flags, mentions := range map[string]string{
		"--tls-cert " + cert: "go together", "--tls-cert " + key + " --tls-key " + cert: "cannot be used", "--tls-ca " + key: "no PEM certificate",
	} {
		args := append([]string{"api", "--listen", "127.0.0.1:0", "--data-dir", dir}, strings.Fields(flags)...)
		if r := ft.Run(t, nil, ft.Binary(), args...); r.Code != 2 || !strings.Contains(r.Stderr, mentions) {
			t.Errorf("%s: got %+v", flags, r)
		}
	}
}
