package video

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

// MaxTabs is how many tabs of a session are filmed.
const MaxTabs = 8

// Session films each tab that users see, and hands each video to the farm when its tab or the session ends.
type Session struct {
	browser *chrome.Browser
	files   *observe.Files
	dir     string
	log     *slog.Logger
	unwatch func()

	mu sync.Mutex
	// ends has a function for each filmed tab, which returns when its video has ended.
	ends map[*chrome.Target]func()
}

// FilmSession returns when the tabs that are open are being filmed. dir is for the videos until they end.
func FilmSession(b *chrome.Browser, files *observe.Files, dir string, log *slog.Logger) (*Session, error) {
	s := &Session{browser: b, files: files, dir: dir, log: log, ends: map[*chrome.Target]func(){}}
	started := make(chan error, MaxTabs)
	s.unwatch = sync.OnceFunc(b.Watch(chrome.Hook{Attached: func(t *chrome.Target) { s.attached(t, started) }, Closing: s.end}))
	s.mu.Lock()
	open := len(s.ends)
	s.mu.Unlock()
	var err error
	for range open {
		err = errors.Join(err, <-started)
	}
	return s, err
}

func (s *Session) attached(t *chrome.Target, started chan<- error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.Type != chrome.TypePage || t.Private || len(s.ends) == MaxTabs {
		return
	}
	wanted, end := context.WithCancel(context.Background())
	kept := make(chan struct{})
	s.ends[t] = func() {
		end()
		<-kept
	}
	go func() {
		defer close(kept)
		var first sync.Once
		tell := func(err error) { first.Do(func() { started <- err }) }
		if err := s.film(wanted, t, func() { tell(nil) }); err != nil {
			s.log.Warn("a tab has no video", "tab", t.TabID, "error", err)
			tell(err)
		}
	}()
}

func (s *Session) film(wanted context.Context, t *chrome.Target, started func()) error {
	file, err := os.CreateTemp(s.dir, "video")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	starting, cancel := context.WithTimeout(wanted, 30*time.Second)
	defer cancel()
	own, err := s.browser.SecondSession(starting, t) // A session that is filmed casts no screen, and the live view uses the tab's first.
	if err != nil {
		return err
	}
	filming, err := Start(starting, own, file, MaxBytes)
	if err != nil {
		return err
	}
	started()
	select {
	case <-wanted.Done():
	case <-filming.Done():
	}
	outcome, err := filming.Stop()
	if err != nil || !outcome.Playable {
		return err
	}
	name := fmt.Sprintf("tab-%d.mp4", t.TabID)
	if outcome.Cut {
		name = fmt.Sprintf("tab-%d-cut-short.mp4", t.TabID)
	}
	_, err = s.files.Create("video", name, ContentType, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(file, 0, MaxBytes))
		return err
	})
	return err
}

func (s *Session) end(t *chrome.Target) {
	s.mu.Lock()
	end := s.ends[t]
	s.mu.Unlock()
	if end != nil {
		end()
	}
}

// Finish ends all videos, and returns when they wait as files. It may be called again.
func (s *Session) Finish() {
	s.unwatch()
	s.mu.Lock()
	var ending sync.WaitGroup
	for _, end := range s.ends {
		ending.Go(end)
	}
	s.mu.Unlock()
	ending.Wait()
}
