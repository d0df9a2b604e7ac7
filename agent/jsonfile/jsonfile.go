// Package jsonfile writes small records so that a reader never sees half of one.
package jsonfile

import (
	"encoding/json"
	"os"
	"path/filepath"
)

// Write replaces the file at path with value, for root's eyes only. It does not wait for the disk.
func Write[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
