package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/job"
	"slowlane/farm/logins"
	"slowlane/farm/service"
	ft "slowlane/internal/farmtest"
)

func sampleFile(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	ft.Must(t, err)
	return data
}

func asOwner(ctx context.Context, owner string, quotas farm.Quotas) context.Context {
	return access.WithCaller(ctx, access.Caller{Owner: owner, Quotas: quotas})
}

func TestAStoredTokenAndActivityStillOpen(t *testing.T) {
	ctx := t.Context()
	store, services := open(t, ft.StartRedis(t).URL)
	ft.Must(t, store.redis.HSet(ctx, keyTokens, "tok_sampleaaaaaaaaaa", sampleFile(t, "token_v1.json")).Err())
	who, err := services.Tokens.Authenticate(ctx, "slt_sampleaaaaaaaaaa_"+strings.Repeat("A", 26))
	if want := (access.Caller{
		Owner: "checkout", TokenID: "tok_sampleaaaaaaaaaa", NoCDP: true,
		Quotas: farm.Quotas{Sessions: 4, Queued: 100, MaxTTLS: 600, SweepRuns: 50, RequestsPerS: 100, StorageMB: 1024},
	}); err != nil || who.Caller != want {
		t.Errorf("got %+v, %v", who, err)
	}
	ft.Must(t, store.redis.XAdd(ctx, &redis.XAddArgs{Stream: keyActivity, Values: []any{"data", sampleFile(t, "activity_v1.json")}}).Err())
	if log, err := services.Activity.List(ctx, farm.ActivityRequest{}); err != nil || len(log.Activity) != 1 || log.Activity[0].Error != "emulation_disabled" {
		t.Errorf("got %+v, %v", log, err)
	}

	made, err := services.Tokens.Create(ctx, farm.TokenRequest{Owner: "search"}, "")
	ft.Must(t, err)
	if stored := store.redis.HGet(ctx, keyTokens, made.ID).Val(); stored == "" || strings.Contains(stored, made.Secret[len(made.Secret)-26:]) {
		t.Errorf("%s is stored as %q", made.Secret, stored)
	}
	old := &access.TokenRecord{Format: access.TokenFormat, Token: farm.Token{ID: "tok_old", RevokedAt: time.Now().Add(-access.TokenRetention - time.Hour)}}
	ft.Must(t, store.ReplaceToken(ctx, old))
	if list, err := services.Tokens.List(ctx, farm.ListTokensRequest{}); err != nil || len(list.Tokens) != 2 || store.redis.HExists(ctx, keyTokens, old.ID).Val() {
		t.Errorf("a token past its retention must go: %+v, %v", list, err)
	}
}

func TestWhatWasStoredWithoutAnOwnerIsTheAdmins(t *testing.T) {
	const state, file = "state_sampleaaaaaaaaaa", "art_sampleaaaaaaaaaaaaaaaaaaaa"
	ctx, dir := t.Context(), t.TempDir()
	store, _ := open(t, ft.StartRedis(t).URL)
	ft.Must(t, os.WriteFile(filepath.Join(dir, file), sampleFile(t, "artifact_v1"), 0o600))
	files, err := artifact.OpenDir(dir, artifact.Limits{Retention: 200 * 365 * 24 * time.Hour})
	ft.Must(t, err)
	services := service.New(service.Config{Store: store, Artifacts: files, SecretKey: "the key of the sample"})
	defer services.Close()
	ft.Must(t, store.redis.HSet(ctx, keyState+state, "data", sampleFile(t, "state_v1.json"), "sealed", sampleFile(t, "state_v1.sealed")).Err())
	ft.Must(t, store.redis.SAdd(ctx, keyStates, state).Err())
	ft.Must(t, store.redis.HSet(ctx, keySession+"old", "data", sampleFile(t, "session_v1.json")).Err())
	ft.Must(t, store.redis.HSet(ctx, keyJob+"old", "data", sampleFile(t, "job_v1.json")).Err())

	if login, err := services.Logins.Load(ctx, state); err != nil || !strings.Contains(string(login), `"sid"`) || !strings.Contains(string(login), `"cart"`) {
		t.Errorf("the state is %s, %v", login, err)
	}
	if list, err := services.Logins.List(ctx, farm.PageRequest{}); err != nil || len(list.States) != 1 || list.States[0].Name != "shop" {
		t.Errorf("the states are %+v, %v", list, err)
	}
	meta, content, err := services.Files.Open(ctx, file)
	ft.Must(t, err)
	defer content.Close()
	if data, _ := io.ReadAll(content); string(data) != "id,total\n1,20\n" || meta.Name != "orders.csv" || meta.ContentType != "text/csv" {
		t.Errorf("the artifact is %+v: %q", meta, data)
	}
	if _, err := services.Jobs.Await(ctx, "old", 0); err != nil {
		t.Error(err)
	}

	other := asOwner(ctx, "checkout", farm.Quotas{})
	_, stateErr := services.Logins.Load(other, state)
	_, _, fileErr := services.Files.Open(other, file)
	_, jobErr := services.Jobs.Await(other, "old", 0)
	_, sessionErr := services.Sessions.Get(other, "old")
	for code, err := range map[string]error{"state_not_found": stateErr, "artifact_not_found": fileErr, "job_not_found": jobErr, "session_not_found": sessionErr} {
		if !farm.HasCode(err, code) {
			t.Errorf("an owner got %v, want %s", err, code)
		}
	}
}

func TestOneOwnersJobsLeaveRoomAndTurnsForOthers(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	greedy := asOwner(t.Context(), "greedy", farm.Quotas{Sessions: 2, Queued: 10})
	for i := range 10 {
		_, err := services.Jobs.Submit(greedy, "work", "", i, false)
		ft.Must(t, err)
	}
	if _, err := services.Jobs.Submit(greedy, "work", "", 10, false); !farm.HasCode(err, "queue_full") {
		t.Errorf("a job over the quota gave %v", err)
	}
	ft.Must(t, store.ReviveJobs(t.Context()))
	_, err := services.Jobs.Submit(asOwner(t.Context(), "modest", farm.Quotas{}), "work", "", 0, false)
	ft.Must(t, err)

	ran := make(chan string, 11)
	stop, err := store.ServeJobs(t.Context(), 1, func(ctx context.Context, id string) {
		_ = services.Jobs.Run(ctx, id, map[string]job.Func{"work": func(ctx context.Context, j *job.Record) (any, error) {
			ran <- access.CallerOf(ctx).Owner + string(j.Request)
			return nil, nil
		}})
	})
	ft.Must(t, err)
	defer stop()
	var order []string
	for range cap(ran) {
		select {
		case job := <-ran:
			order = append(order, job)
		case <-time.After(ft.Patience):
			t.Fatalf("only these ran: %v", order)
		}
	}
	if !slices.Equal(order[:4], []string{"greedy0", "greedy1", "modest0", "greedy2"}) {
		t.Errorf("they ran as %v", order)
	}
}

func TestTheRepliesKeptForOneOwnerAreBounded(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	kept := []redis.Z{{Score: float64(time.Now().Add(-2 * job.CallRetention).UnixMicro()), Member: "expired"}}
	for i := range job.MaxOwnerCalls - 1 {
		kept = append(kept, redis.Z{Score: float64(time.Now().UnixMicro()), Member: i})
	}
	call := func(owner, key string) error {
		_, err := job.Once(asOwner(t.Context(), owner, farm.Quotas{}), services.Jobs, "session", key, nil, func(context.Context) (int, error) { return 1, nil })
		return err
	}
	for _, owner := range []string{"greedy", ""} { // the admin has no name, and on a farm without tokens is everyone
		ft.Must(t, store.redis.ZAdd(t.Context(), keyOwnerCalls+owner, kept...).Err())
		ft.Must(t, call(owner, "the last"))
		if err := call(owner, "one more"); !farm.HasCode(err, "too_many_calls") {
			t.Errorf("a call of %q over the limit gave %v", owner, err)
		}
		ft.Must(t, errors.Join(call(owner, "the last"), call("modest", "one more")))
	}
}

func TestOneOwnerCannotFillTheSavedStates(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	create := func(owner string, n int) error {
		return store.CreateState(t.Context(), logins.Record{Format: logins.Format, SavedState: farm.SavedState{ID: fmt.Sprint(owner, n), Owner: owner}}, []byte("sealed"))
	}
	for i := range logins.MaxStates / logins.Shares {
		ft.Must(t, create("greedy", i))
	}
	if err := create("greedy", -1); !farm.HasCode(err, "states_full") {
		t.Errorf("one over the share gave %v", err)
	}
	ft.Must(t, errors.Join(create("modest", 0), create("", 0)))
}

func TestOneOwnerCannotPushAnotherOutOfTheActivityLog(t *testing.T) {
	_, services := open(t, ft.StartRedis(t).URL)
	services.Activity.Log(asOwner(t.Context(), "quiet", farm.Quotas{}), "POST /v1/sessions", "slt_sampleaaaaaaaaaa_"+strings.Repeat("A", 26), "")
	for range access.MaxOwnerActivity + 300 {
		services.Activity.Log(asOwner(t.Context(), "loud", farm.Quotas{}), "POST /v1/sessions", "", "")
	}
	count := 0
	for req := (farm.ActivityRequest{Owner: "loud"}); count == 0 || req.Cursor != ""; {
		page, err := services.Activity.List(t.Context(), req)
		ft.Must(t, err)
		if len(page.Activity) == 0 {
			t.Fatal("a page is empty")
		}
		count, req.Cursor = count+len(page.Activity), page.Cursor
	}
	quiet, err := services.Activity.List(t.Context(), farm.ActivityRequest{Owner: "quiet"})
	// Redis trims a stream by whole blocks of up to 100 entries.
	if err != nil || count < access.MaxOwnerActivity || count > access.MaxOwnerActivity+100 || len(quiet.Activity) != 1 || quiet.Activity[0].Target != "" {
		t.Errorf("one owner has %d entries, and the other %+v, %v", count, quiet, err)
	}
}

// slowlane up falls back on miniredis, whose Lua is another implementation.
func TestRatesAndStorageAreCountedOnBothKindsOfRedis(t *testing.T) {
	for name, url := range map[string]string{"redis": ft.StartRedis(t).URL, "in memory": "redis://" + miniredis.RunT(t).Addr()} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			store, services := open(t, url)
			for call := range 5 {
				if wait, err := store.Spend(ctx, "slow", 0.001, 3); err != nil || (wait > 0) != (call >= 3) || wait > 1000*time.Second {
					t.Errorf("call %d must wait %s, %v", call, wait, err)
				}
			}
			for allowed := 0; allowed < 3; {
				wait, err := store.Spend(ctx, "quick", 50, 1)
				ft.Must(t, err)
				if wait > 20*time.Millisecond {
					t.Fatalf("refused calls were counted: the wait is %s", wait)
				} else if wait == 0 {
					allowed++
				}
			}
			services.Activity.Log(ctx, "POST /v1/tokens", "", "")
			if log, err := services.Activity.List(ctx, farm.ActivityRequest{Owner: "admin"}); err != nil || len(log.Activity) != 1 {
				t.Errorf("the log is %+v, %v", log, err)
			}
			rapid.Check(t, func(t *rapid.T) { checkStorageLedger(ctx, t, store) })
		})
	}
}

func checkStorageLedger(ctx context.Context, t *rapid.T, store *Store) {
	const limit = 10 << 30
	owner, expires := farm.NewID("owner"), time.Now().Add(time.Hour)
	var held []artifact.Meta
	for _, size := range rapid.SliceOfN(rapid.Int64Range(-limit/2, limit), 1, 8).Draw(t, "sizes") {
		if size <= 0 {
			id := "unknown"
			if len(held) > 0 {
				i := int(-size % int64(len(held)))
				id = held[i].ID
				held = slices.Delete(held, i, i+1)
			}
			if err := store.RefundArtifact(ctx, owner, id); err != nil {
				t.Fatal(err)
			}
			continue
		}
		expires = expires.Add(time.Second)
		m := artifact.Meta{ID: artifact.NewID(), Owner: owner, Size: size, ExpiresAt: expires}
		held = append(held, m)
		var want []string
		for i, total := len(held)-1, int64(0); i >= 0; i-- {
			total += held[i].Size
			if total > limit {
				want = slices.Insert(want, 0, held[i].ID)
			}
		}
		held = held[len(want):]
		got, err := store.ChargeArtifact(ctx, m, limit)
		again, againErr := store.ChargeArtifact(ctx, m, limit)
		if !slices.Equal(got, want) || len(again) > 0 || errors.Join(err, againErr) != nil {
			t.Fatalf("evicted %v and then %v, want %v: %v %v", got, again, want, err, againErr)
		}
	}
	if keys := store.redis.Exists(ctx, keyStorage+owner, keyStorageSizes+owner).Val(); (keys == 0) != (len(held) == 0) {
		t.Fatalf("%d keys hold %d files", keys, len(held))
	}
}
