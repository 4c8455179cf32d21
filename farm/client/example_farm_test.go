package client_test

import (
	"context"
	"log"
	"log/slog"
	"net/http/httptest"
	"testing"

	"slowlane/api"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/service"
	"slowlane/internal/simfarm"
	"slowlane/queue"
)

// The farm that the examples call. It is real, but for its browsers, so that they run anywhere in a moment.
var address string

const token = "the admin's token"

func TestMain(m *testing.M) {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	redis, err := queue.StartInMemory()
	check(err)
	defer redis.Stop()
	node, err := simfarm.Open(ctx, redis.URL, service.Config{Logger: quiet})
	check(err)
	defer node.Close()
	check(node.Work(ctx, "host", 2, func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) { return simfarm.Load(v, 2100), nil }))
	simfarm.Answer(node, agent.Steps, func(_ context.Context, req farm.StepsRequest) (farm.StepsReply, error) {
		if len(req.Steps) > 1 {
			return farm.StepsReply{Code: farm.CodeNoMatch, FailedStep: 2, Title: "Shop"}, nil
		}
		return farm.StepsReply{Title: "Shop"}, nil
	})
	server := httptest.NewServer(api.New(api.Config{Service: node.Farm, Token: token}))
	defer server.Close()
	address = server.URL
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
