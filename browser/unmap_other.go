//go:build !linux

package browser

func unmapStartup() {}
