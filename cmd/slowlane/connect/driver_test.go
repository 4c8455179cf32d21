package connect

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheDriverStartsAmongManyTakenPorts(t *testing.T) {
	for range 2000 {
		taken, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = taken.Close() })
	}
	for range 30 {
		life, end := context.WithCancel(t.Context())
		d, reply := newDriver(life), httptest.NewRecorder()
		d.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://127.0.0.1"+hubPath+"/status", nil))
		end()
		d.running.Wait()
		if !strings.Contains(reply.Body.String(), `"ready":true`) {
			t.Fatalf("its status is %d: %s", reply.Code, reply.Body)
		}
	}
}
