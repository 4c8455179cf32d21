package safety

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	ft "slowlane/internal/farmtest"
)

func TestReadinessAndTheDoctorNameARedisThatEvictsOrIsFull(t *testing.T) {
	for _, c := range []struct{ setting, value, says string }{
		{"maxmemory-policy", "allkeys-lru", "would evict"},
		{"maxmemory", "1", "Redis is full"},
	} {
		f := ft.API(t)
		options, err := redis.ParseURL(f.Redis.URL)
		ft.Must(t, err)
		server := redis.NewClient(options)
		ft.Must(t, server.ConfigSet(t.Context(), c.setting, c.value).Err())
		ft.Must(t, server.Do(t.Context(), "ACL", "SETUSER", "default", "-config").Err()) // as on a managed Redis
		ft.Must(t, server.Close())

		if response, reply := f.Request("GET", "/readyz", ""); response.StatusCode != http.StatusServiceUnavailable || !strings.Contains(reply, c.says) {
			t.Errorf("with %s %s, readiness is %s", c.setting, c.value, reply)
		}
		noDocker := "DOCKER_HOST=unix://" + filepath.Join(f.Temp, "none")
		if r := ft.Run(t, []string{noDocker}, ft.Binary(), "doctor", "--redis", f.Redis.URL); r.Code == 0 || !strings.Contains(r.Stdout, c.says) {
			t.Errorf("with %s %s, the doctor says %+v", c.setting, c.value, r)
		}
	}
}
