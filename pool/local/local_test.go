package local

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	ft "slowlane/internal/farmtest"
	"slowlane/pool"
	"slowlane/pool/drivertest"
)

func TestMain(m *testing.M) { ft.Main(m) }

func TestConformance(t *testing.T) {
	t.Setenv("TMPDIR", ft.TempDir(t))
	noSandbox := os.Getenv("SLOWLANE_NO_SANDBOX") != ""
	drivertest.Run(t, drivertest.Subject{
		New: func(_ *testing.T, farmID, chrome string) pool.Driver {
			command := []string{ft.Binary(), "agent", "--chrome", chrome}
			if noSandbox {
				command = append(command, "--no-sandbox")
			}
			return New(Config{FarmID: farmID, Command: command})
		},
		Leftovers: func(_ *testing.T, id string) []string {
			files, _ := filepath.Glob(filepath.Join(os.TempDir(), "*"))
			return slices.AppendSeq(files, maps.Values(ft.Processes(id)))
		},
		Freeze: func(t *testing.T, id string) {
			for pid := range ft.Processes(id) {
				_ = syscall.Kill(pid, syscall.SIGSTOP)
			}
		},
		Sandbox: os.Geteuid() != 0 && !noSandbox,
	})
}
