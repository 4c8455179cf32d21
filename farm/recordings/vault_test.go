package recordings_test

import (
	"bytes"
	"io"
	"os"
	"testing"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/farm/seal"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm/simtest"
)

const har = `{"log": {"entries": [{"request": {"method": "GET", "url": "https://shop.example/?token=hush-hush"},
	"response": {"status": 200, "content": {"mimeType": "text/html", "text": "<h1>Ann's orders</h1>"}}}]}}`

func TestARecordingIsItsOwnersAndIsEncrypted(t *testing.T) {
	node := simtest.Idle(t)
	vault, ann, bob := node.Recorder.Vault, simtest.As(t, "ann"), simtest.As(t, "bob")
	made, err := vault.Import(ann, []byte(har), "")
	ft.Must(t, err)
	files, err := node.Files.List(ann, farm.ListArtifactsRequest{})
	ft.Must(t, err)
	_, content, err := node.Files.Open(ann, files.Artifacts[0].ID)
	ft.Must(t, err)
	defer content.Close()
	if stored, _ := io.ReadAll(content); bytes.Contains(stored, []byte("hush")) || bytes.Contains(stored, []byte("orders")) || made.ExpiresAt.IsZero() {
		t.Errorf("it is stored as %q", stored)
	}

	layer, err := vault.KeepLayer(ann, made.ID, []*replay.Entry{{Method: "GET", URL: "https://shop.example/?token=hush-hush", Status: 200, Body: []byte("new")}})
	ft.Must(t, err)
	if r, err := vault.Load(ann, layer); err != nil || len(r.Entries) != 1 || string(r.Entries[0].Body) != "new" {
		t.Errorf("a layer gave %+v and %v", r, err)
	}
	hers, _ := vault.List(ann, farm.PageRequest{})
	if his, _ := vault.List(bob, farm.PageRequest{}); len(hers.Recordings) != 1 || len(his.Recordings) != 0 {
		t.Errorf("she has %v, and he %v", hers, his)
	}
	_, err = node.Sessions.Open(bob, farm.OpenRequest{SiteOptions: farm.SiteOptions{RecordingID: made.ID}}, "")
	simtest.Refused(t, err, farm.CodeRecordingNotFound)
	simtest.Refused(t, node.Recorder.Delete(bob, made.ID), farm.CodeRecordingNotFound)
	_, err = node.Audits.Start(ann, farm.StartAuditRequest{URL: "https://other.example/", SiteOptions: farm.SiteOptions{RecordingID: made.ID}}, "")
	simtest.Refused(t, err, farm.CodeWrongRecording)

	rekeyed := *vault
	rekeyed.SealKeys = seal.Keys{"another key"}
	_, err = rekeyed.Load(ann, made.ID)
	simtest.Refused(t, err, farm.CodeSecretUnreadable)
	ft.Must(t, node.Recorder.Delete(ann, made.ID))
	simtest.Refused(t, vault.Check(ann, made.ID), farm.CodeRecordingNotFound)
}

func TestAStoredRecordingOpens(t *testing.T) {
	node := simtest.Idle(t)
	file, err := os.Open("testdata/recording_v1")
	ft.Must(t, err)
	defer file.Close()
	_, err = node.Files.Put(t.Context(), artifact.Meta{ID: artifact.KeyedID("recording rec_sample"), Kind: "recording", Name: "rec_sample"}, file)
	ft.Must(t, err)
	r, err := node.Recorder.Vault.Load(t.Context(), "rec_sample")
	ft.Must(t, err)
	list, err := node.Recorder.Vault.List(t.Context(), farm.PageRequest{})
	if e := r.Entries[0]; string(e.Body) != "<h1>Shop</h1>" || e.WaitMS != 120 || len(e.Pauses) != 1 || err != nil || list.Recordings[0].URL != "https://shop.example/" {
		t.Errorf("it reads as %+v, and is listed as %+v", e, list)
	}
}
