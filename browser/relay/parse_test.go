package relay

import (
	"testing"

	"slowlane/browser/chrome"
)

// What the relay forwards must be routed to the session that it chose, whatever the client wrote.
func FuzzCommandsKeepTheirSession(f *testing.F) {
	f.Add(`{"id":1,"method":"Page.enable"}`)
	f.Add(`{"sessionId":"OTHER","params":{"a":",\"sessionId\":\"X\"}"},"method":"M","id":-9999}`)
	f.Add(`{"id":2,"method":"M","params":null,"result":{}}`)
	f.Add(`{"id":1,"id":2,"method":"M"}`)
	f.Fuzz(func(t *testing.T, data string) {
		m, err := parseCommand([]byte(data))
		if err != nil {
			return
		}
		m.SessionID = "OURS"
		sent := m.encode()
		session, _ := chrome.SplitSession(sent)
		if id, ok := answerID(sent); session != "OURS" || !ok || id != *m.ID {
			t.Fatalf("%s became %s", data, sent)
		}
	})
}

func TestOnlyATopLevelSessionIDRoutesAMessage(t *testing.T) {
	for message, want := range map[string]string{
		`{"id":1,"result":{},"sessionId":"A"}`:                            "A",
		`{"method":"M","params":{"a":1,"sessionId":"A"}}`:                 "",
		`{"method":"M","params":{"a":1,"sessionId":"A"},"sessionId":"B"}`: "B",
		`{"id":1,"result":{"value":",\"sessionId\":\"A\"}"}}`:             "",
	} {
		if got, _ := chrome.SplitSession([]byte(message)); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}
