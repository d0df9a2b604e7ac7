package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// formatVersion changes only together with a tested migration from every earlier one.
const formatVersion = 1

// ErrNewer is in the problem of a record that a newer agent wrote.
var ErrNewer = errors.New("run the newer agent again")

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// File is one versioned record on the host. It is safe for concurrent use.
//
// The record in memory is the truth: when the disk is full or the file is damaged the agent goes on, and Problem says so.
type File[T any] struct {
	path     string
	readOnly bool

	// writing is held while the disk is waited for. Readers take only mu, so a stalled disk does not stop them.
	writing sync.Mutex

	mu      sync.Mutex
	value   T
	encoded []byte
	// saved is what the file holds.
	saved    []byte
	loadErr  error
	writeErr error
}

// Open reads a record. A missing file is an empty record. A damaged one is set aside, unless readOnly.
// A read-only File still takes updates, in memory.
func Open[T any](path string, readOnly bool) *File[T] {
	f := &File[T]{path: path, readOnly: readOnly}
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return f
	}
	var header envelope[json.RawMessage]
	if err == nil {
		err = json.Unmarshal(data, &header)
	}
	if err == nil && header.Version > formatVersion {
		f.readOnly = true
		f.loadErr = fmt.Errorf("%s has format %d and this agent reads up to %d, so it is left alone; %w",
			filepath.Base(path), header.Version, formatVersion, ErrNewer)
		return f
	}
	var value T
	if err == nil {
		err = json.Unmarshal(header.Data, &value)
	}
	if err != nil {
		f.loadErr = fmt.Errorf("%s is damaged (%w); what it listed is watched but no longer undone", filepath.Base(path), err)
		if !readOnly {
			_ = os.Rename(path, path+".damaged")
		}
		return f
	}
	f.value, f.encoded, f.saved = value, data, data
	return f
}

// Get returns the record. The caller must not change its maps or slices.
func (f *File[T]) Get() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.value
}

// Update changes a copy of the record and, if that differs, stores it.
func (f *File[T]) Update(change func(*T)) {
	f.Stage(change)
	f.Retry()
}

// Stage changes the record in memory, and leaves the writing to the next Update or Retry. It never waits for the disk.
func (f *File[T]) Stage(change func(*T)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var next envelope[T]
	if f.encoded != nil {
		if err := json.Unmarshal(f.encoded, &next); err != nil {
			f.writeErr = err
			return
		}
	}
	change(&next.Data)
	next.Version = formatVersion
	encoded, err := json.Marshal(next)
	if err != nil {
		f.writeErr = err
		return
	}
	f.value, f.encoded = next.Data, encoded
}

// Unsaved reports whether the record in memory is ahead of the file.
func (f *File[T]) Unsaved() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.readOnly && !bytes.Equal(f.encoded, f.saved)
}

// Retry writes the record if it is unsaved, as after a write that failed.
func (f *File[T]) Retry() {
	f.writing.Lock()
	defer f.writing.Unlock()
	f.mu.Lock()
	encoded, saved := f.encoded, f.saved
	f.mu.Unlock()

	var err error
	if !f.readOnly && !bytes.Equal(encoded, saved) {
		err = writeAtomically(f.path, encoded)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.writeErr = err
	if err == nil {
		f.saved = encoded
	}
}

// Problem says what is wrong with the file, if anything.
func (f *File[T]) Problem() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writeErr != nil {
		return fmt.Errorf("%s cannot be saved, so a restart would forget recent changes: %w", filepath.Base(f.path), f.writeErr)
	}
	return f.loadErr
}

func writeAtomically(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary := path + ".new"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return os.Rename(temporary, path)
}
