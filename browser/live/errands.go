package live

import (
	"context"
	"net/http"
	"slices"

	"slowlane/farm"
)

// maxErrands is how many of a viewer's steps may wait, as they do while an agent's call runs.
const maxErrands = 64

// errands runs one viewer's steps in order. A newer step stops the wait for a navigation, as on a
// slow network people do not wait either, but never for a tab to open or close.
type errands []errand

type errand struct {
	changesTabs bool
	cancel      context.CancelFunc
	done        chan struct{}
}

func (e errand) finished() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

func (list *errands) changingTabs() bool {
	return slices.ContainsFunc(*list, func(e errand) bool { return e.changesTabs && !e.finished() })
}

func (list *errands) add(ctx context.Context, changesTabs bool, run func(context.Context)) error {
	if *list = slices.DeleteFunc(*list, errand.finished); len(*list) >= maxErrands {
		return farm.Errorf(http.StatusGatewayTimeout, farm.CodePageBusy, "%d of your steps are waiting", maxErrands).WithHint("Wait for the steps that are running.")
	}
	var before chan struct{}
	if len(*list) > 0 {
		last := (*list)[len(*list)-1]
		before = last.done
		if !last.changesTabs {
			last.cancel()
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	e := errand{changesTabs, cancel, make(chan struct{})}
	*list = append(*list, e)
	go func() {
		defer close(e.done)
		defer cancel()
		if before != nil {
			<-before
		}
		if ctx.Err() == nil {
			run(ctx)
		}
	}()
	return nil
}

// abandon cancels them all and waits for them.
func (list *errands) abandon() {
	for _, e := range slices.Backward(*list) {
		e.cancel()
	}
	for _, e := range *list {
		<-e.done
	}
}
