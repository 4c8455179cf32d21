package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"slowlane/farm/job"
)

// A ticket is an asynq task that holds one id. The record decides what it
// means, so handlers are idempotent and never fail: the farm sends a new ticket
// when it needs to.
const (
	taskSession = "session:start"
	taskJob     = "job:run"
	jobQueue    = "slowlane-jobs"
	// jobTickets is the most tickets that are out for one attempt at a job.
	jobTickets = 4
	// keyJobBell gets an element for each job's ticket, which wakes one worker. Waiting on asynq's own list would wake them all.
	keyJobBell = "slowlane:job-bell"
	maxRings   = 100
	// waitFor is how long an idle worker waits for a ticket before it asks again, and so finds a connection dead.
	waitFor = 10 * time.Second
	// retryAfter keeps it from spinning while Redis is away.
	retryAfter = 200 * time.Millisecond
)

// ticketQueue is a worker's own queue. asynq dequeues whether or not a browser
// is free, so a session gets its ticket only once it has a slot.
func ticketQueue(worker string) string { return "slowlane-" + worker }

// SendTicket tells a worker to start a session that was placed on it.
func (s *Store) SendTicket(ctx context.Context, worker, sessionID string) error {
	_, err := s.tickets.EnqueueContext(ctx, asynq.NewTask(taskSession, []byte(sessionID)), asynq.Queue(ticketQueue(worker)), asynq.MaxRetry(0))
	return s.failed(ctx, err)
}

// sendJobTicket sees to it that one ticket waits for a job's next attempt. A ticket may be taken and the job not,
// when a worker dies or loses Redis in between. asynq keeps that ticket's id for minutes, so a spare follows it.
// Tickets keep asynq's retries, which bring them back should all spares be lost too.
func (s *Store) sendJobTicket(ctx context.Context, j *job.Record) error {
	for spare := range jobTickets {
		id := fmt.Sprint(j.ID, "/", j.Attempts, strings.Repeat("+", spare))
		_, err := s.tickets.EnqueueContext(ctx, asynq.NewTask(taskJob, []byte(j.ID)), asynq.Queue(jobQueue), asynq.TaskID(id), asynq.Timeout(24*time.Hour))
		if !errors.Is(err, asynq.ErrTaskIDConflict) {
			return s.ringAfter(ctx, err)
		}
		sent, err := asynq.NewInspectorFromRedisClient(s.redis).GetTaskInfo(jobQueue, id)
		if errors.Is(err, asynq.ErrTaskNotFound) || errors.Is(err, asynq.ErrQueueNotFound) { // served meanwhile, or Redis was emptied
			return nil
		}
		if err != nil || sent.State == asynq.TaskStatePending { // Whoever heard the last ring may have left.
			return s.ringAfter(ctx, err)
		}
	}
	return nil
}

// ringAfter wakes a worker to look for a job's ticket, unless err says that there is none.
func (s *Store) ringAfter(ctx context.Context, err error) error {
	if err == nil {
		_, err = s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.LPush(ctx, keyJobBell, "")
			pipe.LTrim(ctx, keyJobBell, 0, maxRings-1)
			pipe.Expire(ctx, keyJobBell, waitFor)
			return nil
		})
	}
	return s.failed(ctx, err)
}

// ServeTickets calls start with the id of each session placed on the worker.
// stop cancels the handlers and waits for them.
func (s *Store) ServeTickets(worker string, atOnce int, start func(ctx context.Context, sessionID string)) (stop func(), err error) {
	return s.serve(context.Background(), ticketQueue(worker), atOnce, start)
}

// ServeJobs is ServeTickets for durable jobs, which any worker may take. When taking ends it
// leaves further tickets to others, and its handlers go on.
func (s *Store) ServeJobs(taking context.Context, atOnce int, run func(ctx context.Context, jobID string)) (stop func(), err error) {
	return s.serve(taking, jobQueue, atOnce, run)
}

func (s *Store) serve(taking context.Context, queue string, atOnce int, handle func(context.Context, string)) (stop func(), err error) {
	stopping, cancel := context.WithCancel(context.WithoutCancel(taking))
	// WithTimeout makes a client with hooks of its own on the same connections.
	client, waiter := s.redis.WithTimeout(s.redis.Options().ReadTimeout), s.newClient()
	client.AddHook(blockingDequeue{waiter, stopping.Done()})
	scheduledEvery := time.Minute // Elsewhere, only the tickets that asynq retries wait for a time.
	if queue == monitorQueue {
		scheduledEvery = time.Second / 2
	}
	server := asynq.NewServerFromRedisClient(client, asynq.Config{
		Concurrency: atOnce, Queues: map[string]int{queue: 1}, TaskCheckInterval: time.Millisecond, DelayedTaskCheckInterval: scheduledEvery,
		JanitorInterval: time.Hour, // No task is kept once it is done.
		Logger:          asynqLogger{s.log}, LogLevel: asynq.WarnLevel,
	})
	var handling sync.RWMutex // asynq does not always wait for its handlers
	err = server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		handling.RLock()
		defer handling.RUnlock()
		if stopping.Err() == nil {
			// Not asynq's context, which ends when Redis is away for long.
			handle(stopping, string(task.Payload()))
		}
		return nil
	}))
	forget := context.AfterFunc(taking, server.Stop)
	stop = sync.OnceFunc(func() {
		forget()
		cancel()
		_ = waiter.Close()
		server.Shutdown()
		handling.Lock()
		defer handling.Unlock()
	})
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// blockingDequeue turns asynq's polling into waiting. When its dequeue script
// finds nothing, the hook blocks until the list has a task; when Redis is away,
// it keeps asynq from spinning.
//
// It knows the script by the name of asynq's list, which is private to asynq. If a release
// changes that, TestAnIdleWorkerWaitsAndDoesNotPoll fails.
type blockingDequeue struct {
	waiter   *redis.Client
	stopping <-chan struct{}
}

func (blockingDequeue) DialHook(next redis.DialHook) redis.DialHook { return next }

func (blockingDequeue) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (b blockingDequeue) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		args := cmd.Args() // eval or evalsha, the script, the number of keys, the first key
		if err == nil || len(args) < 4 || !strings.HasPrefix(cmd.Name(), "eval") || redis.HasErrorPrefix(err, "NOSCRIPT") {
			return err
		}
		pending, _ := args[3].(string)
		if !strings.HasSuffix(pending, ":pending") {
			return err
		}
		waitErr := err
		if errors.Is(err, redis.Nil) && strings.Contains(pending, jobQueue) {
			waitErr = b.waiter.BRPop(ctx, waitFor, keyJobBell).Err()
		} else if errors.Is(err, redis.Nil) {
			// Moving the last element onto its own place changes nothing.
			waitErr = b.waiter.BLMove(ctx, pending, pending, "RIGHT", "RIGHT", waitFor).Err()
		}
		if waitErr != nil && !errors.Is(waitErr, redis.Nil) {
			select {
			case <-time.After(retryAfter):
			case <-b.stopping:
			}
		}
		return err
	}
}

// asynqLogger logs at debug level: the worker reports a lost Redis itself, once.
type asynqLogger struct{ log *slog.Logger }

func (l asynqLogger) Debug(args ...any) { l.log.Debug("asynq", "message", fmt.Sprint(args...)) }
func (l asynqLogger) Info(args ...any)  { l.Debug(args...) }
func (l asynqLogger) Warn(args ...any)  { l.Debug(args...) }
func (l asynqLogger) Error(args ...any) { l.Debug(args...) }
func (l asynqLogger) Fatal(args ...any) { l.log.Error("asynq", "message", fmt.Sprint(args...)) }
