package connect

import (
	"bytes"
	"encoding/json"
)

// Limits on one message, which are the farm's and Chrome's.
const (
	maxCommand = 99 << 20
	maxReply   = 257 << 20
)

// message is a CDP command, answer or event.
type message struct {
	ID        *int64          `json:"id,omitempty"`
	Method    string          `json:"method,omitempty"`
	Params    json.RawMessage `json:"params,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     *protocolError  `json:"error,omitempty"`
	SessionID string          `json:"sessionId,omitempty"`
}

// protocolError is the answer to a command that has failed.
type protocolError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *protocolError) Error() string { return e.Message }

// codeServerError is CDP's code for a command that was understood, and failed.
const codeServerError = -32000

// object is the params of a message that is being written or changed.
type object = map[string]any

// encode writes a value whose parts are plain, or have been parsed.
func encode(v any) []byte {
	var data bytes.Buffer
	out := json.NewEncoder(&data)
	out.SetEscapeHTML(false) // The relay knows some commands by their bytes.
	_ = out.Encode(v)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n"))
}

// isEvent reports whether a message from the farm is the event with this name, without parsing one that is not.
// Chrome writes the method first.
func isEvent(data []byte, method string) bool {
	return bytes.HasPrefix(data, []byte(`{"method":"`+method+`"`))
}

// asSeenByPage turns a message from the farm into what the socket of the page with this session would get.
// It returns nil for an event of the browser. Chrome writes the session last.
func asSeenByPage(data []byte, sessionID string) []byte {
	if rest, own := bytes.CutSuffix(data, []byte(`,"sessionId":"`+sessionID+`"}`)); own {
		return append(rest, '}')
	}
	// The params of an event end in a brace, so only one that has a session ends in a string.
	if bytes.HasPrefix(data, []byte(`{"method":`)) && !bytes.HasSuffix(data, []byte(`"}`)) {
		return nil
	}
	return data
}

// changeParam passes one of params through change. If it is missing or of another type, params stay as they are,
// for Chrome to judge.
func changeParam[T any](params json.RawMessage, name string, change func(T) (T, error)) (json.RawMessage, error) {
	var all map[string]json.RawMessage
	var value *T
	if json.Unmarshal(params, &all) != nil || json.Unmarshal(all[name], &value) != nil || value == nil {
		return params, nil //nolint:nilerr // Chrome refuses it in its own words.
	}
	changed, err := change(*value)
	if err != nil {
		return nil, err
	}
	all[name] = encode(changed)
	return encode(all), nil
}
