package queue

import (
	"fmt"
	"testing"
	"time"

	ft "slowlane/internal/farmtest"
)

func TestAChangeIsSentOnlyToProcessesThatWatchIt(t *testing.T) {
	url := ft.StartRedis(t).URL
	watcher, _ := open(t, url)
	other, _ := open(t, url)
	listeners := func(id string) int64 { return other.redis.PubSubNumSub(t.Context(), channelOf(id)).Val()[channelOf(id)] }

	changed, stop := watcher.Watch("a")
	unrelated, stopUnrelated := watcher.Watch("b")
	defer stopUnrelated()
	ft.Eventually(t, func() error { // Watch gives up waiting for a Redis that is very slow.
		if n := listeners("a"); n != 1 {
			return fmt.Errorf("%d processes listen", n)
		}
		return nil
	})
	ft.Must(t, other.Signal(t.Context(), "a"))
	select {
	case <-changed:
	case <-unrelated:
		t.Error("the watcher of another record was woken")
	case <-time.After(time.Minute):
		t.Error("the signal did not come")
	}

	stop()
	ft.Eventually(t, func() error {
		if a, b := listeners("a"), listeners("b"); a != 0 || b != 1 {
			return fmt.Errorf("%d listen to the record that is not watched, and %d to the one that is", a, b)
		}
		return nil
	})
}
