package modules

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/internal/certificates"
	"github.com/lustre-agent/lustre-agent/kmod"
)

// preparation asks for files to be made ready for the kernel. All its paths are as a child sees them.
type preparation struct {
	Files []preparedFile
	// Label means that SELinux refuses a file without the modules' label.
	Label        bool
	Certificates []string
}

type preparedFile struct {
	// Copy has the file, and where it goes if it cannot be loaded in place.
	Copy fileCopy
	// Ours means that it is in the agent's own directory, where only root can change it.
	Ours bool
	// Verify means that one of the certificates' keys must have signed it.
	Verify bool
}

// prepared has the path to load each file from, or a problem of the set's.
type prepared struct {
	Paths    []string
	Warnings []string
	Problem  *kmod.Problem
}

// copiesDir holds copies of the user's files for as long as they are being loaded.
func (m *Manager) copiesDir() string { return filepath.Join(m.dir, "loading") }

// prepare makes sure that the kernel gets the very bytes whose signatures are checked, with a label that it accepts.
// Remove copiesDir afterwards.
func (p *pass) prepare(set *modset.Set, files []modset.File) (prepared, error) {
	request := preparation{Label: loadingNeedsLabel(p.HostRoot)}
	if set.Origin != modset.HostOrigin {
		request.Certificates = p.wanted.TrustedCertificates
	}
	for _, f := range files {
		request.Files = append(request.Files, preparedFile{
			Copy:   newFileCopy(f, filepath.Join(p.copiesDir(), filepath.Base(f.Path))),
			Ours:   p.store.treeOf(f.Path) != "",
			Verify: f.Bundled && len(request.Certificates) > 0,
		})
	}
	if !request.Label && len(request.Certificates) == 0 {
		return request.run() // It touches no file.
	}
	if err := os.RemoveAll(p.copiesDir()); err != nil {
		return prepared{}, err
	}
	return prepareCall.do(p.ctx, p.Pool, "", request)
}

var prepareCall = newFileCall("prepare modules", readDeadline, preparation.run)

func (request preparation) run() (result prepared, _ error) {
	signers, err := certificates.ParseAll(request.Certificates)
	if err != nil {
		return result, err
	}
	for _, f := range request.Files {
		path := f.Copy.From
		if f.Verify && !f.Ours {
			if err := f.Copy.run(); err != nil {
				return result, err
			}
			path = f.Copy.To
			f.Ours = true
		}
		if f.Verify {
			if err := kmod.CheckSigner(path, signers); err != nil {
				return prepared{Problem: kmod.AsProblem(err)}, nil
			}
		}
		if request.Label {
			if path, err = f.labelled(path); err != nil {
				// The kernel may still take the file as it is. If not, its refusal is reported with a fix.
				result.Warnings = append(result.Warnings, fmt.Sprint("cannot give a module the label that SELinux wants: ", err))
			}
		}
		result.Paths = append(result.Paths, path)
	}
	return result, nil
}

// labelled returns a path from which SELinux lets the file be loaded. The agent's own files are labelled in place,
// since restorecon undoes an earlier label. Anyone else's keep their labels, and are copied.
func (f preparedFile) labelled(path string) (string, error) {
	if hasModuleType(path) {
		return path, nil
	}
	if !f.Ours {
		if err := f.Copy.run(); err != nil {
			return path, err
		}
		path = f.Copy.To
	}
	return path, setModuleLabel(path)
}
