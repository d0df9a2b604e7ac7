package modules

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// fileCopy asks for a copy of a module, which must still be as it was when it was checked.
type fileCopy struct {
	From, To string
	// Stamp stands in for a SHA256 that is not known.
	Stamp, SHA256 string
}

func newFileCopy(f modset.File, to string) fileCopy {
	return fileCopy{From: forChild(f.Path), To: forChild(to), Stamp: f.Stamp, SHA256: f.SHA256}
}

var copyCall = newFileCall("copy modules", readDeadline, func(copies []fileCopy) (struct{}, error) {
	for _, c := range copies {
		if err := c.run(); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
})

func (c fileCopy) run() error {
	changed := fmt.Errorf("%s has changed since it was checked", filepath.Base(c.From))
	if c.SHA256 == "" && stampOf(c.From) != c.Stamp {
		return changed
	}
	source, err := os.Open(c.From)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(c.To), 0o700); err != nil {
		return err
	}
	target, err := os.OpenFile(c.To, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(target, digest), io.LimitReader(source, kmod.MaxModuleSize))
	if err := errors.Join(err, target.Close()); err != nil {
		return err
	}
	if c.SHA256 != "" && c.SHA256 != hex.EncodeToString(digest.Sum(nil)) {
		return changed
	}
	return nil
}
