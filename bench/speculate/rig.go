package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/client"
)

// rig is a farm of the benchmark's own.
type rig struct {
	*client.Client
	conditions emulation.Conditions
	dir        string
	farm       *exec.Cmd
}

// startFarm builds slowlane unless binary names one.
func startFarm(ctx context.Context, binary string) (_ *rig, err error) {
	r := &rig{}
	if r.dir, err = os.MkdirTemp("", "speculate"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if binary == "" {
		binary = filepath.Join(r.dir, "slowlane")
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/slowlane").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building slowlane: %w: %s", err, out)
		}
	}
	log, err := os.Create(filepath.Join(r.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// With no warm browser, none starts while a trial runs.
	token := rand.Text()
	cmd := exec.Command(binary, "up", "--listen", "127.0.0.1:0", "--data-dir", filepath.Join(r.dir, "data"), "--warm", "0")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "SLOWLANE_TOKEN="+token), log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.farm = cmd
	address := regexp.MustCompile(`REST +(\S+)\s`)
	for deadline := time.Now().Add(time.Minute); ; {
		said, _ := os.ReadFile(log.Name())
		if m := address.FindSubmatch(said); m != nil {
			r.Client, err = client.New(string(m[1]), token)
			return r, err
		}
		if !farm.Sleep(ctx, 50*time.Millisecond) || time.Now().After(deadline) {
			return nil, errors.New("the farm did not start: " + string(said))
		}
	}
}

func (r *rig) close() {
	if r.farm != nil {
		_ = r.farm.Process.Signal(syscall.SIGTERM)
		_ = r.farm.Wait()
	}
	_ = os.RemoveAll(r.dir)
}
