// Package jsonfile writes small records so that a reader never sees half of one.
package jsonfile

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Write replaces the file at path with value, for root's eyes only. It does not wait for the disk.
func Write[T any](path string, value T) error { return write(path, value, false) }

// WriteSynced is [Write] for a record that must outlast a crash of the machine. It returns once that is on the disk.
func WriteSynced[T any](path string, value T) error { return write(path, value, true) }

func write[T any](path string, value T, synced bool) error {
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
	if !synced {
		return os.Rename(path+".new", path)
	}
	if err := Sync(path + ".new"); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync waits until a file or a directory is on the disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
