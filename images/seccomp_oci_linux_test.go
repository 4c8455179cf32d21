package images

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// A kubelet takes the OCI format, which has no conditions. Given Docker's file it
// would allow every call that Docker allows only with a capability, mount and bpf among them.
func TestSeccompOfTheChartIsDockersForAContainerWithoutCapabilities(t *testing.T) {
	const path = "../charts/slowlane/files/seccomp.json"
	var docker seccomp.Seccomp
	if err := json.Unmarshal([]byte(Seccomp), &docker); err != nil {
		t.Fatal(err)
	}
	oci := specs.LinuxSeccomp{
		DefaultAction: docker.DefaultAction, DefaultErrnoRet: docker.DefaultErrnoRet,
		Architectures: []specs.Arch{specs.ArchX86_64, specs.ArchAARCH64},
	}
	for _, rule := range docker.Syscalls {
		only := rule.Includes
		if only == nil || len(only.Caps) == 0 && (len(only.Arches) == 0 || slices.Contains(only.Arches, "amd64") || slices.Contains(only.Arches, "arm64")) {
			oci.Syscalls = append(oci.Syscalls, rule.LinuxSyscall)
		}
	}
	for call, want := range map[string]bool{"unshare": true, "chroot": true, "mount": false, "bpf": false, "setns": false} {
		if slices.ContainsFunc(oci.Syscalls, func(s specs.LinuxSyscall) bool { return slices.Contains(s.Names, call) }) != want {
			t.Errorf("%s: allowed should be %v", call, want)
		}
	}
	want, err := json.MarshalIndent(oci, "", " ")
	want = append(want, '\n')
	if err == nil && *update {
		err = os.WriteFile(path, want, 0o644)
	}
	if got, _ := os.ReadFile(path); err != nil || string(got) != string(want) {
		t.Errorf("%s is out of date: run go generate ./images (%v)", path, err)
	}
}
