package node

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"slowlane/farm"
	"slowlane/farm/logins"
	"slowlane/queue"
)

// redisInMemory is the --redis of someone who accepts that all records end with the process.
const redisInMemory = "memory"

// keeping says what a process can keep, and under which keys. service.Config describes the fields.
type keeping struct {
	sealKeys   []string
	states     logins.Store
	retention  string
	cannotKeep error
}

// ownRedis reports whether the process runs a Redis for itself alone.
func (s *Settings) ownRedis() bool { return s.redis == "" || s.redis == redisInMemory }

func (n *Node) openStore(ctx context.Context) (err error) {
	url, whole := n.redis, n.api && n.worker
	own := n.ownRedis()
	if own && !whole {
		return farm.Invalid("--redis is missing").WithHint("The API and its workers share one Redis. slowlane up runs all three by itself.")
	}
	if err := n.chooseKeys(whole); err != nil {
		return err
	}
	n.redisIs = "the one at --redis"
	var private *queue.Private
	if own {
		if private, err = n.startRedis(ctx); err != nil {
			return err
		}
		n.onClose(private.Stop)
		url, n.redisIs = private.URL, private.Description
	}
	if own && private.InMemory && !n.private {
		n.retention = "This farm keeps its records in memory, so this lasts only until its process ends."
		if n.redis != redisInMemory {
			n.cannotKeep = errNotKept("this farm keeps its records in memory, so tokens, saved logins and monitors would vanish when it stops").
				WithHint("Install redis-server or valkey-server, or name one with --redis. To accept the loss, start it with --redis memory.")
		}
	}
	if n.store, err = queue.Open(ctx, url, n.log); err != nil {
		return err
	}
	n.redisURL, n.store.SessionRetention = url, n.sessionRetention
	n.onClose(func() { _ = n.store.Close() })
	if n.scratch != nil {
		return n.scratch.noteFarm(ctx, n.store, n.private || private != nil && private.InMemory)
	}
	return nil
}

func errNotKept(format string, args ...any) *farm.Error {
	return farm.Errorf(http.StatusConflict, farm.CodeStorageNotDurable, format, args...)
}

// chooseKeys settles what secrets are encrypted with. A key that was given comes first, and then the
// token, since those are the same in every process. One that is made here is this machine's alone.
func (n *Node) chooseKeys(whole bool) (err error) {
	given := n.secretKey
	switch {
	case n.private && n.loginsDir != "":
		n.states = logins.Dir(filepath.Join(n.loginsDir, "states"))
		if n.secretKey, err = keptSecret(filepath.Join(n.loginsDir, "secret-key")); err != nil {
			n.cannotKeep = errNotKept("logins cannot be kept: %v", err).WithHint("Name a directory that you can write to with --data-dir.")
		}
	case whole && !n.private && given == "":
		if n.secretKey, err = keptSecret(filepath.Join(n.dataDir, "secret-key")); err != nil {
			return err
		}
	}
	n.sealKeys = slices.DeleteFunc([]string{given, n.token, n.secretKey}, func(key string) bool { return key == "" })
	return nil
}

func (n *Node) startRedis(ctx context.Context) (_ *queue.Private, err error) {
	dir := ""
	if !n.private {
		dir = filepath.Join(n.dataDir, "redis")
		if !n.lockDataDir() {
			return nil, farm.Invalid("another slowlane up is using %s", n.dataDir).WithHint("Stop it, or give this one its own --data-dir.")
		}
		if n.scratch, err = newScratch(ctx); err != nil {
			return nil, err
		}
		n.onClose(n.scratch.remove)
	}
	if n.redis == redisInMemory {
		return queue.StartInMemory()
	}
	return queue.StartPrivate(ctx, dir, n.scratch.dir)
}

func dataDirError(err error) error {
	return farm.Invalid("the data directory cannot be used: %v", err).WithHint("Name one that you can write to with --data-dir.")
}

// lockDataDir keeps two private Redis servers from writing one set of files.
func (n *Node) lockDataDir() bool {
	_ = os.MkdirAll(n.dataDir, 0o700)
	lock, err := os.Open(n.dataDir)
	if err != nil {
		return true // Starting Redis there says what is wrong.
	}
	n.onClose(func() { _ = lock.Close() })
	return !errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// keptSecret reads the secret at path, making it first if there is none.
func keptSecret(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createWhole(path, rand.Text()+rand.Text()+"\n"); err == nil || errors.Is(err, fs.ErrExist) {
			content, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", dataDirError(err)
	}
	secret := strings.TrimSpace(string(content))
	if secret == "" {
		return "", farm.Invalid("%s is empty", path).WithHint("Restore it from a backup. If you remove it a new key is made, which opens no earlier saved login.")
	}
	return secret, nil
}

// createWhole makes a file that appears with all of its content, or not at all. It replaces none.
func createWhole(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), path)
}
