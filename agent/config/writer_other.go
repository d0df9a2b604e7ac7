//go:build !linux

package config

import "io/fs"

// Only Linux runs the agent. Elsewhere this package serves validate and import, which do not watch.

func isOpenForWriting(string) bool { return false }

func changeTime(fs.FileInfo) int64 { return 0 }
