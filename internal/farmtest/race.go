package farmtest

import (
	"runtime/debug"
	"slices"
)

// RoomForRaces gives a farm's leases the memory that the race detector takes beside a large message, if it is on.
func RoomForRaces() (flags []string) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"--lease-memory-mb", "8192"}
	}
	return nil
}
