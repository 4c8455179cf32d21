package s3

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/minio/minio-go/v7"

	"slowlane/farm/artifact"
	at "slowlane/farm/artifact/artifacttest"
	"slowlane/farm/artifact/s3/s3test"
	ft "slowlane/internal/farmtest"
)

func mustOpen(t *testing.T, c Config, now func() time.Time) *Store {
	t.Helper()
	s, err := open(t.Context(), c, now)
	ft.Must(t, err)
	return s
}

func (s *Store) plant(t *testing.T, name, description string) {
	t.Helper()
	options := minio.PutObjectOptions{UserMetadata: map[string]string{metaHeader: base64.StdEncoding.EncodeToString([]byte(description))}}
	_, err := s.client.Client.PutObject(t.Context(), s.bucket, s.prefix+name, strings.NewReader("planted"), 7, options)
	ft.Must(t, err)
}

// refusing returns the address of a server that is like another, but for the requests that it does not implement.
func refusing(t *testing.T, server string, refuses func(*http.Request) bool) string {
	target, err := url.Parse(server)
	ft.Must(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refuses(r) {
			w.WriteHeader(http.StatusNotImplemented)
			_, _ = io.WriteString(w, "<Error><Code>NotImplemented</Code></Error>")
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func TestOnMinIO(t *testing.T) {
	server := s3test.Start(t)
	fresh := func(limits artifact.Limits) Config {
		return Config{Endpoint: server.URL, Bucket: server.Bucket, Prefix: "farm/" + artifact.NewID(), AccessKey: server.AccessKey, SecretKey: server.SecretKey, Limits: limits}
	}

	t.Run("conformance", func(t *testing.T) {
		at.Run(t, func(t *testing.T, limits artifact.Limits, now func() time.Time) artifact.Store {
			return mustOpen(t, fresh(limits), now)
		})
	})

	t.Run("replicas share artifacts and the cap", func(t *testing.T) {
		c := fresh(artifact.Limits{MaxTotalBytes: 35_000})
		replicas := []*Store{mustOpen(t, c, time.Now), mustOpen(t, c, time.Now)}
		var last artifact.Meta
		for i, name := range []string{"a", "b", "c", "d", "e"} {
			last = at.Put(t, replicas[i%2], artifact.Meta{Name: name}, strings.Repeat(name, 10_000))
		}
		if meta, content := at.Read(t, replicas[1], last.ID); meta != last || content != strings.Repeat("e", 10_000) {
			t.Errorf("the other replica read %+v, want %+v", meta, last)
		}
		ft.Must(t, replicas[1].Prune(t.Context()))
		at.WantNames(t, replicas[0], "e", "d", "c")

		// The same id and content under another name must not be served from the first replica's cache.
		ft.Must(t, replicas[1].Delete(t.Context(), last.ID))
		at.Put(t, replicas[1], artifact.Meta{ID: last.ID, Name: "again"}, strings.Repeat("e", 10_000))
		at.WantNames(t, replicas[0], "again", "d", "c")
	})

	t.Run("pruning removes expired objects and no others", func(t *testing.T) {
		c := fresh(artifact.Limits{Retention: time.Hour})
		s := mustOpen(t, c, time.Now)
		at.Put(t, s, artifact.Meta{}, "x")
		foreign := []string{s.prefix + "notes.txt", s.prefix + "other/" + artifact.NewID()}
		for _, key := range foreign {
			s.plant(t, strings.TrimPrefix(key, s.prefix), "{}")
		}
		ft.Must(t, mustOpen(t, c, func() time.Time { return time.Now().Add(2 * time.Hour) }).Prune(t.Context()))
		var left []string
		for info := range s.client.ListObjectsIter(t.Context(), s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, Recursive: true}) {
			left = append(left, info.Key)
		}
		if diff := cmp.Diff(foreign, left); diff != "" {
			t.Errorf("objects left (-want +got):\n%s", diff)
		}
	})

	t.Run("format 1 opens, and others are named", func(t *testing.T) {
		s := mustOpen(t, fresh(artifact.Limits{Retention: time.Hour}), new(at.Clock).Now)
		sample, err := os.ReadFile("testdata/object-v1.json")
		ft.Must(t, err)
		created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		want := artifact.Meta{
			ID: "art_" + strings.Repeat("a", 26), Kind: "har", Name: "résumé.har", ContentType: "application/json", Owner: "team-a", SessionID: "s1",
			CreatedAt: created, ExpiresAt: created.Add(time.Hour), Size: 7,
		}
		s.plant(t, want.ID, string(sample))
		if meta, content := at.Read(t, s, want.ID); !cmp.Equal(meta, want) || content != "planted" {
			t.Errorf("read %q with %+v, want %+v", content, meta, want)
		}
		for description, cause := range map[string]string{`{"version":2}`: "format 2", "junk": "damaged"} {
			id := artifact.NewID()
			s.plant(t, id, description)
			if _, _, err := s.Open(t.Context(), id); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("Open of %s = %v, want %q", description, err, cause)
			}
		}
		at.WantNames(t, s, want.Name)
	})

	t.Run("a bucket that cannot be used is refused at once", func(t *testing.T) {
		for cause, spoil := range map[string]func(*Config){
			"NoSuchBucket":          func(c *Config) { c.Bucket = "missing" },
			"SignatureDoesNotMatch": func(c *Config) { c.SecretKey = "hunter2hunter2" },
			"InvalidAccessKeyId":    func(c *Config) { c.AccessKey = "nobody" },
		} {
			c := fresh(artifact.Limits{})
			spoil(&c)
			if _, err := Open(t.Context(), c); !errors.Is(err, artifact.ErrUnavailable) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), c.SecretKey) {
				t.Errorf("Open = %v, want %s", err, cause)
			}
		}
	})

	t.Run("keys come from the AWS variables", func(t *testing.T) {
		c := fresh(artifact.Limits{})
		t.Setenv("AWS_ACCESS_KEY_ID", c.AccessKey)
		t.Setenv("AWS_SECRET_ACCESS_KEY", c.SecretKey)
		t.Setenv("AWS_SESSION_TOKEN", "")
		c.AccessKey, c.SecretKey = "", ""
		at.Put(t, mustOpen(t, c, time.Now), artifact.Meta{}, "x")
	})

	t.Run("a server that refuses what a write needs is refused at once", func(t *testing.T) {
		for _, header := range []string{"If-None-Match", "If-Match", "Content-Md5", metaHeader} {
			c := fresh(artifact.Limits{})
			c.Endpoint = refusing(t, server.URL, func(r *http.Request) bool { return r.Header.Get(header) != "" })
			if _, err := Open(t.Context(), c); !errors.Is(err, artifact.ErrUnavailable) || !strings.Contains(err.Error(), "NotImplemented") {
				t.Errorf("without %s, Open = %v", header, err)
			}
		}
	})

	t.Run("a check writes only while writes fail", func(t *testing.T) {
		var readOnly atomic.Bool
		c := fresh(artifact.Limits{})
		c.Endpoint = refusing(t, server.URL, func(r *http.Request) bool { return readOnly.Load() && r.Method == http.MethodPut })
		s := mustOpen(t, c, time.Now)
		readOnly.Store(true)
		ft.Must(t, s.Check(t.Context()))
		_, err := s.Put(t.Context(), artifact.Meta{}, strings.NewReader("x"))
		if checked := s.Check(t.Context()); err == nil || !errors.Is(checked, artifact.ErrUnavailable) {
			t.Errorf("Put = %v, and then Check = %v", err, checked)
		}
		readOnly.Store(false)
		ft.Must(t, s.Check(t.Context()))
		at.WantNames(t, s)
	})

	t.Run("a full bucket and a dead server are named", func(t *testing.T) {
		target, err := url.Parse(server.URL)
		ft.Must(t, err)
		var full atomic.Bool
		var heads atomic.Int32
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				heads.Add(1)
			}
			if full.Load() && r.Method == http.MethodPut {
				w.WriteHeader(http.StatusInsufficientStorage)
				_, _ = io.WriteString(w, "<Error><Code>XMinioStorageFull</Code></Error>")
				return
			}
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}))
		defer front.Close()
		c := fresh(artifact.Limits{})
		c.Endpoint = front.URL
		s := mustOpen(t, c, time.Now)
		kept := at.Put(t, s, artifact.Meta{Name: "kept"}, "x")
		at.WantNames(t, s, "kept")
		before := heads.Load()
		at.WantNames(t, s, "kept")
		if heads.Load() != before {
			t.Error("a second list fetched the description again")
		}

		full.Store(true)
		if _, err := mustOpen(t, c, time.Now).Put(t.Context(), artifact.Meta{}, strings.NewReader("x")); !errors.Is(err, artifact.ErrFull) {
			t.Errorf("Put into a full bucket = %v", err)
		}
		at.WantNames(t, s, "kept")

		front.Close()
		if _, _, err := s.Open(t.Context(), kept.ID); !errors.Is(err, artifact.ErrUnavailable) || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("Open without a server = %v, want ErrUnavailable and no address", err)
		}
	})
}

func TestBadConfig(t *testing.T) {
	for _, c := range []struct {
		Config
		cause string
	}{
		{Config{Bucket: "files", Endpoint: "minio:9000"}, "not an http(s) URL"},
		{Config{Bucket: "files", Endpoint: "https://key:hunter2@s3.example"}, "no user"},
		{Config{Bucket: "files", Endpoint: "https://s3.example/files"}, "path"},
		{Config{Bucket: "s3://files"}, "not the name of a bucket"},
		{Config{Bucket: "files", Prefix: "a/../b"}, "prefix"},
		{Config{Bucket: "files", AccessKey: "key"}, "go together"},
		{Config{Bucket: "files", Limits: artifact.Limits{Retention: -1}}, "retention"},
	} {
		if err := c.Check(); err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", c.Config, err, c.cause)
		}
	}
}
