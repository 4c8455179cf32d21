package files_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/artifact"
	"slowlane/farm/files"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm/simtest"
)

func TestAnOwnerOverItsQuotaLosesOnlyItsOwnOldestFile(t *testing.T) {
	manager := simtest.Idle(t).Files
	upload := func(owner string, kib int) (farm.Artifact, error) {
		ctx := access.WithCaller(t.Context(), access.Caller{Owner: owner, Quotas: farm.Quotas{StorageMB: 1}})
		return manager.Upload(ctx, farm.UploadRequest{Name: owner}, "", "", bytes.NewReader(make([]byte, kib<<10)))
	}
	var ids []string
	for _, owner := range []string{"bob", "ann", "ann"} {
		file, err := upload(owner, 600)
		ft.Must(t, err)
		ids = append(ids, file.ID)
	}
	_, err := upload("ann", 1025)
	simtest.Refused(t, err, farm.CodeArtifactTooLarge)

	list, err := manager.List(t.Context(), farm.ListArtifactsRequest{})
	if err != nil || len(list.Artifacts) != 2 || list.Artifacts[0].ID != ids[2] || list.Artifacts[1].ID != ids[0] {
		t.Errorf("of %q the store has %+v, %v", ids, list, err)
	}
	simtest.Refused(t, manager.Delete(simtest.As(t, "ann"), ids[0]), farm.CodeArtifactNotFound)
}

func TestACollectedFileLeavesItsLeaseAndIsItsSessionsOwners(t *testing.T) {
	manager, file := simtest.Idle(t).Files, farm.Artifact{ID: artifact.NewID(), Kind: "download", Name: "bill.txt"}
	var removed atomic.Bool
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+agent.Files.Path(), func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode([]farm.Artifact{file}) })
	routes.HandleFunc("GET "+agent.FilePath(file.ID), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "12 euros") })
	routes.HandleFunc("DELETE "+agent.FilePath(file.ID), func(http.ResponseWriter, *http.Request) { removed.Store(true) })
	server := httptest.NewServer(routes)
	defer server.Close()

	ref := agent.Ref{Addr: server.Listener.Addr().String(), Protocol: agent.Protocol}
	ft.Must(t, manager.Collect(t.Context(), files.Lease{SessionID: "ses_1", Agent: ref, Owner: access.Caller{Owner: "ann"}}))
	stored, err := manager.Collected(simtest.As(t, "ann"), file)
	if err != nil || stored.Owner != "ann" || stored.SessionID != "ses_1" || stored.Bytes != 8 || !removed.Load() {
		t.Errorf("got %+v, %v; removed from the lease: %t", stored, err, removed.Load())
	}
}
