package queue

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	ft "slowlane/internal/farmtest"
)

func TestAChangeIsSentOnlyToProcessesThatWatchIt(t *testing.T) {
	url := ft.StartRedis(t).URL
	watcher, _ := open(t, url)
	other, _ := open(t, url)
	listeners := func(id string) int64 {
		return other.redis.PubSubNumSub(t.Context(), channelOf(id)).Val()[channelOf(id)]
	}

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

func TestAConnectionThatHasGoneDeafIsReplaced(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0") // It takes connections, and says nothing.
	ft.Must(t, err)
	defer listener.Close()
	frozen := redis.NewClient(&redis.Options{Addr: listener.Addr().String(), ReadTimeout: 100 * time.Millisecond})
	defer frozen.Close()
	ft.Must(t, store.changes.close())
	store.changes = followChanges(store.redis, frozen.Subscribe(t.Context()))

	changed, stop := store.Watch("a")
	defer stop()
	ft.Eventually(t, func() error {
		if err := store.Signal(t.Context(), "a"); err != nil || len(changed) > 0 {
			return err
		}
		return errors.New("no signal has come")
	})
}
