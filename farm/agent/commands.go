package agent

// The lease agent answers these commands of a raw CDP client itself. They serve a client that is on another machine
// than its Chrome. A path is absolute, and lies in a directory that CommandMakeDirectory has made.
const (
	// CommandDomain begins each of their names.
	CommandDomain = "Slowlane."
	// CommandGetProtocol answers what this Chrome would at /json/protocol.
	CommandGetProtocol = CommandDomain + "getProtocol"
	// CommandMakeDirectory answers the FileChunk.Path of a new directory in the lease. A file input takes the files
	// in it, and downloads may go there.
	CommandMakeDirectory = CommandDomain + "makeDirectory"
	// CommandAppendFile adds a FileChunk to its file, which it makes if need be.
	CommandAppendFile = CommandDomain + "appendFile"
	// CommandReadFile answers the FileChunk at a path and an offset. It is shorter than MaxChunk at the file's end.
	CommandReadFile = CommandDomain + "readFile"
	// CommandRemoveFile removes the file at a path.
	CommandRemoveFile = CommandDomain + "removeFile"
)

// Limits on the files of a lease's raw clients.
const (
	MaxChunk = 4 << 20
	// MaxClientBytes and MaxClientFiles are as much as the lease may hold for a client to add more. Directories count as files.
	MaxClientBytes = 256 << 20
	MaxClientFiles = 2000
)

// FileChunk is the params and the result of the commands on files. Each uses the fields that it needs.
type FileChunk struct {
	Path   string `json:"path,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Data   []byte `json:"data,omitempty"`
	// ModifiedMs is the time to give the file, in milliseconds since 1970.
	ModifiedMs int64 `json:"modifiedMs,omitempty"`
}
