//go:build !linux

package local

// killStrays does nothing here. A killed agent's Chrome exits when their pipe
// closes, and the reaper removes what it wrote on its way out.
func killStrays(int, string) bool { return false }
