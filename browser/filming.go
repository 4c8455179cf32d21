package browser

import (
	"context"
	"sync/atomic"
	"time"

	"slowlane/browser/video"
	"slowlane/farm/agent"
	"slowlane/internal/wait"
)

// handOverWithin is how long a lease that has ended keeps its videos for the farm to fetch.
const handOverWithin = 10 * time.Second

type filming struct {
	videos atomic.Pointer[video.Session] // nil unless the lease asked for them
}

func (a *Agent) filmingRoutes() {
	serve(a, agent.FinishVideos, func(context.Context, agent.None) (agent.None, error) {
		a.finishVideos()
		return agent.None{}, nil
	})
}

func (a *Agent) startFilming() error {
	videos, err := video.FilmSession(a.browser, a.files, a.Dir, a.Logger)
	a.videos.Store(videos)
	return err
}

// finishVideos reports whether the lease has any.
func (a *Agent) finishVideos() bool {
	videos := a.videos.Load()
	if videos != nil {
		videos.Finish()
	}
	return videos != nil
}

// handOverVideos saves those of a lease that has ended by itself, as when it idles.
func (a *Agent) handOverVideos() {
	if !a.finishVideos() {
		return
	}
	a.browser.Close()
	ctx, cancel := context.WithTimeout(context.Background(), handOverWithin)
	defer cancel()
	for waiting, _ := a.files.Waiting(); len(waiting) > 0 && wait.Sleep(ctx, 20*time.Millisecond); {
		waiting, _ = a.files.Waiting()
	}
}
