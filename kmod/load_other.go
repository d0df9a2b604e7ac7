//go:build !linux

package kmod

import "errors"

// Load works only on Linux.
func Load(Set) (Outcome, error) { return Outcome{}, errors.ErrUnsupported }

// Unload works only on Linux.
func Unload(string) error { return errors.ErrUnsupported }
