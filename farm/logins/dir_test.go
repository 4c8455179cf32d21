package logins

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
)

func TestAStateFileOfFormat1OpensUntilItHasLainUnused(t *testing.T) {
	const id = "state_sampleaaaaaaaaaa"
	dir := t.TempDir()
	path := filepath.Join(dir, id+".json")
	sample, err := os.ReadFile("testdata/state_file_v1.json")
	if err == nil {
		err = os.WriteFile(path, sample, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	vault := &Vault{Store: Dir(dir), SecretKey: "the key of the sample"}
	loadAfter := func(unused time.Duration) (string, error) {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-unused)); err != nil {
			t.Fatal(err)
		}
		login, err := vault.Load(t.Context(), id)
		return string(login), err
	}

	if login, err := loadAfter(Retention - time.Hour); err != nil || !strings.Contains(login, `"sid"`) {
		t.Errorf("the state is %s, %v", login, err)
	}
	if list, err := vault.List(t.Context(), farm.PageRequest{}); err != nil || len(list.States) != 1 || time.Until(list.States[0].ExpiresAt) < Retention/2 {
		t.Errorf("after a use the states are %+v, %v", list, err)
	}
	if _, err := loadAfter(Retention + time.Hour); !farm.HasCode(err, "state_not_found") {
		t.Errorf("an expired state gave %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("its file is still there")
	}
}
