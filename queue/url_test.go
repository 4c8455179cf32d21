package queue

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ft.Must(t, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

// A master, a replica and a sentinel, all with TLS, client certificates and passwords.
func TestSentinelFailsOverWithTLSAndPasswords(t *testing.T) {
	dir := ft.TempDir(t)
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	if r := ft.Run(t, nil, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test",
		"-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	start := func(port, config string, args ...string) *ft.Process {
		file := filepath.Join(dir, port+".conf")
		ft.Must(t, os.WriteFile(file, fmt.Appendf(nil, "bind 127.0.0.1\nport 0\ntls-port %s\ntls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %[2]s\ntls-replication yes\ndir %[4]s\n%s\n",
			port, cert, key, dir, config), 0o600))
		return ft.Start(t, nil, "redis-server", append([]string{file}, args...)...)
	}
	const data = "save \"\"\nrequirepass p@ss\nmasterauth p@ss\nrepl-diskless-sync-delay 0\n"
	masterPort, sentinelPort := freePort(t), freePort(t)
	master := start(masterPort, data)
	master.Await("(?i)ready to accept")
	start(freePort(t), data+"replicaof 127.0.0.1 "+masterPort).Await("Finished with success")
	start(sentinelPort, fmt.Sprintf("requirepass watch\nsentinel monitor farm 127.0.0.1 %s 1\nsentinel auth-pass farm p@ss\n"+
		"sentinel down-after-milliseconds farm 1000\nsentinel failover-timeout farm 3000", masterPort), "--sentinel").Await(`\+slave`)

	files := fmt.Sprintf("tls_ca=%s&tls_cert=%[1]s&tls_key=%s", cert, key)
	for why, url := range map[string]string{
		"WRONGPASS":       "rediss://:wrong@127.0.0.1:" + masterPort + "?" + files,
		"no master named": "rediss+sentinel://127.0.0.1:" + sentinelPort + "/other?sentinel_password=watch&" + files,
		"certificate":     "rediss://:p%40ss@127.0.0.1:" + masterPort,
	} {
		if _, err := Open(t.Context(), url, slog.Default()); !farm.HasCode(err, "redis_unavailable") || !strings.Contains(err.Error(), why) {
			t.Errorf("want an error about %s, got %v", why, err)
		}
	}

	store, services := open(t, "rediss+sentinel://:p%40ss@127.0.0.1:"+sentinelPort+"/farm/1?sentinel_password=watch&"+files)
	s, err := services.Sessions.Open(t.Context(), noWait, "")
	ft.Must(t, err)
	ft.Eventually(t, func() error {
		conn := store.redis.Conn()
		defer conn.Close()
		conn.Set(t.Context(), "after", "", time.Minute)
		if n, err := conn.Wait(t.Context(), 1, time.Second).Result(); n < 1 {
			return fmt.Errorf("the replica is behind: %w", err)
		}
		return nil
	})
	master.Kill()
	ft.Eventually(t, func() error {
		_, err := services.Sessions.Release(t.Context(), s.ID)
		return err
	})
}

func TestRedisURLs(t *testing.T) {
	for url, want := range map[string][]string{
		"redis://db": {"db:6379"}, "unix:///run/redis.sock": nil, "redis+sentinel://u:p@a,b:1,[::1]/farm": {"a:26379", "b:1", "[::1]:26379"},
	} {
		if got := Addresses(url); !slices.Equal(got, want) {
			t.Errorf("%s names %v", url, got)
		}
	}
	for url, want := range map[string]string{
		"redis+sentinel://:hunter2@a": "master's name", "redis+sentinel://a,/farm": "host is missing", "redis://a?tls_ca=x": "rediss",
		"rediss://:hunter2@a?tls_ca=/nowhere": "tls_ca", "redis://a?sentinel_password=hunter2": "sentinel_password",
		"redis://:hunter2/x@a": "percent-encode", "redis://:/hunter2@a/0": "percent-encode", "redis://:1?hunter2@a": "percent-encode",
		"redis://:1#hunter2@a": "percent-encode", "redis+sentinel://:hunter2/x@a/farm": "percent-encode",
	} {
		if _, err := parseURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("redis+sentinel://u:p@a,b:1/farm/2?sentinel_password=x")
	f.Add("unix:///run/redis.sock?db=1")
	f.Fuzz(func(t *testing.T, url string) {
		if strings.Contains(url, "tls_") || strings.Contains(url, "%") { // These would read files.
			return
		}
		if s, err := parseURL(url); err == nil && (s.options == nil || s.sentinels != nil && s.master == "") || err != nil && !farm.HasCode(err, "invalid_request") {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}
