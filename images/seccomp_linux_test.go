package images

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

var update = flag.Bool("update", false, "rewrite seccomp.json")

func TestSeccompIsDockersDefaultPlusTheSandboxCalls(t *testing.T) {
	profile := seccomp.DefaultProfile()
	profile.Syscalls = append(profile.Syscalls, &seccomp.Syscall{
		LinuxSyscall: specs.LinuxSyscall{Names: []string{"chroot", "clone", "unshare"}, Action: specs.ActAllow},
		Comment:      "Chrome's sandbox enters new user, PID and network namespaces, and an empty root",
	})
	want, err := json.MarshalIndent(profile, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile("seccomp.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if Seccomp != string(want) {
		t.Error("seccomp.json is out of date: run go generate ./images")
	}
}
