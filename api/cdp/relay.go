package cdp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Relay joins a client to the WebSocket that a lease agent opened with answer, and copies bytes until either side
// or the request's context ends. headers complete the client's handshake. It returns an error only before that.
func Relay(w http.ResponseWriter, r *http.Request, answer *http.Response, headers ...string) error {
	agent, upgraded := answer.Body.(io.ReadWriteCloser)
	if !upgraded {
		return fmt.Errorf("the lease agent answered a WebSocket handshake with %s", answer.Status)
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	hangUp := func() { _, _ = client.Close(), agent.Close() }
	defer context.AfterFunc(r.Context(), hangUp)() // the token has ended
	_ = client.SetDeadline(time.Time{})
	handshake := "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
	for _, header := range headers {
		handshake += header + "\r\n"
	}
	_, _ = io.WriteString(client, handshake+"\r\n")

	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(agent, buffered)
		_ = agent.Close()
	}()
	_, _ = io.Copy(client, agent)
	hangUp()
	<-sent
	return nil
}
