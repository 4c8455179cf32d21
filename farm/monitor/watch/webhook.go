package watch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"slowlane/emulation/intercept"
	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/internal/clip"
	"slowlane/internal/wait"
)

const (
	answerWithin = 10 * time.Second
	// A refused alert is tried again after firstPause, then three times as late each time, and for tryFor in all.
	firstPause, longestPause, tryFor = 2 * time.Second, time.Hour, 3 * 24 * time.Hour
	// maxOutbox bounds the alerts that wait. The oldest makes room.
	maxOutbox = 20
	// secretPrefix begins a signing secret, as Standard Webhooks has it.
	secretPrefix = "whsec_"
)

// setWebhook gives a monitor a webhook, or for "" none. Alerts that wait go to the new one at once.
func (w *Watcher) setWebhook(ctx context.Context, r *Record, d *definition, address string) error {
	if address == "" {
		r.Webhook, r.Outbox, d.WebhookURL, d.WebhookSecret = nil, nil, "", ""
		return nil
	}
	u, _ := url.Parse(address) // It was checked.
	if err := w.Egress.Check(ctx, u); err != nil {
		return farm.At(err, "webhook_url")
	}
	if address != d.WebhookURL {
		key := make([]byte, 32)
		_, _ = rand.Read(key) // It never fails.
		r.Webhook, d.WebhookURL, d.WebhookSecret = &monitor.Webhook{Host: u.Host}, address, secretPrefix+base64.StdEncoding.EncodeToString(key)
	}
	for i := range r.Outbox {
		r.Outbox[i].TryAt, r.Outbox[i].Tries = farm.Now(), 0
	}
	return nil
}

// post puts an alert in line for the webhook, if there is one.
func (r *Record) post(alert monitor.Alert) {
	if r.Webhook == nil {
		return
	}
	if len(r.Outbox) >= maxOutbox {
		r.Outbox, r.Webhook.GivenUp = r.Outbox[1:], r.Webhook.GivenUp+1
	}
	body, _ := json.Marshal(alert) // plain data
	r.Outbox = append(r.Outbox, delivery{ID: farm.NewID("alert"), Body: body, MadeAt: farm.Now(), TryAt: farm.Now()})
}

// claimDelivery takes the oldest alert if it is due, and keeps other replicas off it for longer than a try can take.
func (r *Record) claimDelivery() *delivery {
	if len(r.Outbox) == 0 || time.Now().Before(r.Outbox[0].TryAt) {
		return nil
	}
	r.Outbox[0].TryAt = farm.Now().Add(3 * answerWithin)
	return new(r.Outbox[0])
}

// deliver tries a claimed alert once, and stores how that went.
func (w *Watcher) deliver(ctx context.Context, r *Record, alert delivery) error {
	// A replica that is stopping still waits for the answer, or else the alert would be sent twice.
	ctx = context.WithoutCancel(ctx)
	d, failure := w.open(ctx, r)
	if failure == nil {
		failure = w.send(ctx, d, alert)
	}
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	_, err := w.update(ctx, r.ID, func(r *Record) (*Write, error) {
		if len(r.Outbox) == 0 || r.Outbox[0].ID != alert.ID {
			return &Write{}, nil
		}
		if failure == nil {
			r.Outbox, r.Webhook.Error, r.Webhook.DeliveredAt = r.Outbox[1:], "", farm.Now()
			return &Write{}, nil
		}
		pause := firstPause
		for range alert.Tries {
			pause = min(3*pause, longestPause)
		}
		r.Outbox[0].Tries, r.Outbox[0].TryAt, r.Webhook.Error = alert.Tries+1, farm.Now().Add(pause), clip.Chars(failure.Error(), 300)
		if time.Since(alert.MadeAt) > tryFor {
			r.Outbox, r.Webhook.GivenUp = r.Outbox[1:], r.Webhook.GivenUp+1
		}
		return &Write{}, nil
	})
	return err
}

// send posts an alert, signed as Standard Webhooks describes. Its errors quote neither the URL, which is a secret, nor the answer.
func (w *Watcher) send(ctx context.Context, d definition, alert delivery) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.WebhookURL, bytes.NewReader(alert.Body))
	if err != nil {
		return errors.New("its URL cannot be used")
	}
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(d.WebhookSecret, secretPrefix)) // our own
	sentAt, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", alert.ID, sentAt, alert.Body)
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"Slowlane/" + farm.Version},
		"Webhook-Id": {alert.ID}, "Webhook-Timestamp": {sentAt}, "Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	transport, err := intercept.Transport(w.Egress.Transport(), intercept.Config{FarmCA: w.Egress.SiteCA})
	if err != nil {
		return err
	}
	// A redirect would turn the POST into a GET, and its 200 would pass for a delivery.
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it did not answer within %v", answerWithin)
	} else if err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}
	_ = resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered HTTP %d", resp.StatusCode)
	}
	return nil
}
