package artifact

const (
	PartialPrefix = partialPrefix
	PartialMaxAge = partialMaxAge
	MaxNameBytes  = maxNameBytes
)

var (
	OpenDirAt = openDir
	WriteTo   = (*Dir).write
)
