package relay

import (
	"encoding/json"
	"fmt"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/farm/agent"
)

var fileCommands = map[string]func(clientFiles, agent.FileChunk) (agent.FileChunk, error){
	agent.CommandMakeDirectory: clientFiles.makeDirectory,
	agent.CommandAppendFile:    clientFiles.append,
	agent.CommandReadFile:      clientFiles.read,
	agent.CommandRemoveFile:    clientFiles.remove,
}

// ownCommand runs a command of agent.CommandDomain, which Chrome never sees.
func (c *client) ownCommand(m message) (jsonv2.Value, error) {
	if m.Method == agent.CommandGetProtocol {
		return c.Browser.Protocol()
	}
	return runFileCommand(c.Filter.Dir, m.Method, m.Params)
}

func runFileCommand(dir, method string, params []byte) ([]byte, error) {
	run := fileCommands[method]
	if run == nil {
		return nil, &cdproto.Error{Code: codeNoMethod, Message: fmt.Sprintf("'%.100s' wasn't found", method)}
	}
	var in agent.FileChunk
	if len(params) > 0 {
		if err := json.Unmarshal(params, &in); err != nil {
			return nil, refusal(method, err)
		}
	}
	files, err := openClientFiles(dir)
	if err != nil {
		return nil, refusal(method, err)
	}
	defer files.root.Close()
	out, err := run(files, in)
	if err != nil {
		return nil, refusal(method, err)
	}
	return json.Marshal(out)
}
