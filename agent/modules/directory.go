package modules

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lustre-agent/lustre-agent/agent/internal/modset"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/kmod"
	"github.com/lustre-agent/lustre-agent/kmod/oci"
)

// A bundle directory may be on a network file system, so only children touch it.
const (
	listDeadline = 20 * time.Second
	readDeadline = 2 * time.Minute
	// stuckRest is how long a directory that did not answer is left alone.
	stuckRest = 2 * time.Minute
	// maxListedKernels bounds the kernels that a node reports for its directories.
	maxListedKernels = 16
)

// directory is what was last seen of a bundle directory.
type directory struct {
	listing
	// stuckAt is when a call on it last failed to return.
	stuckAt time.Time
}

type listing struct {
	// Stamp changes when a file is added, replaced or removed.
	Stamp [sha256.Size]byte
	// Writable is a path in or above the directory that others than root can write to.
	Writable string
}

type directoryQuestion struct {
	question
	Dir string
}

func (q directoryQuestion) location() location {
	return location{Root: q.HostRoot, Dir: q.Dir, Origin: q.Dir}
}

var listCall = newFileCall("list a bundle", listDeadline, func(q directoryQuestion) (listing, error) {
	var writable string
	check := func(path string, info fs.FileInfo) {
		if writable == "" && othersCanWrite(info) {
			writable = asOnHost(q.HostRoot, path)
		}
	}
	dir := resolve(q.HostRoot, q.Dir)
	h := sha256.New()
	walkFiles(dir, func(path string, info fs.FileInfo) {
		stampFile(h, strings.TrimPrefix(path, dir), info)
		check(path, info)
	})
	for parent := filepath.Dir(dir); len(parent) > len(q.HostRoot); parent = filepath.Dir(parent) {
		// In a sticky directory, such as /tmp, others cannot move what root has put there.
		if info, err := os.Stat(parent); err == nil && info.Mode()&fs.ModeSticky == 0 {
			check(parent, info)
		}
	}
	return listing{[sha256.Size]byte(h.Sum(nil)), writable}, nil
})

func othersCanWrite(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || info.Mode()&fs.ModeSymlink != 0 {
		return false
	}
	foreignOwner := stat.Uid != 0 && int(stat.Uid) != os.Geteuid()
	foreignGroup := stat.Gid != 0 && int(stat.Gid) != os.Getegid()
	return foreignOwner || foreignGroup && info.Mode()&0o020 != 0 || info.Mode()&0o002 != 0
}

var examineCall = newFileCall("examine a bundle", readDeadline, func(q directoryQuestion) (modset.Offer, error) {
	kernel, err := q.readKernel()
	if err != nil {
		return modset.Offer{Problem: kmod.AsProblem(err)}, nil
	}
	return q.examine(kernel, q.location()), nil
})

// kernelsCall lists the newest kernels that a directory has a whole, intact set for, with the wanted drivers.
var kernelsCall = newFileCall("list a bundle's kernels", readDeadline, func(q directoryQuestion) (releases []string, _ error) {
	bundle, err := q.open(q.location())
	if err != nil {
		return nil, nil // The directory's offer says why.
	}
	for _, release := range newest(bundle.Kernels()) {
		if set := q.examine(kmod.NewKernel(release), q.location()).Set; set != nil && len(set.DriverFaults) == 0 {
			releases = append(releases, release)
		}
	}
	return releases, nil
})

func newest(releases []string) []string {
	releases = slices.Compact(slices.SortedFunc(slices.Values(releases), kmod.CompareReleases))
	return releases[max(0, len(releases)-maxListedKernels):]
}

func (p *pass) wantedDirectories() []string {
	return slices.DeleteFunc(slices.Clone(p.wanted.Bundles), oci.IsImage)
}

var errStuck = errors.New("does not answer")

// onDirectory makes a call, unless the directory has lately been stuck.
func onDirectory[Response any](p *pass, call fileCall[directoryQuestion, Response], dir string, q question) (Response, error) {
	var none Response
	if p.isStuck(dir) {
		return none, errStuck
	}
	q.HostRoot = forChild(q.HostRoot)
	if q.Target.System != "" {
		q.Target.System = forChild(q.Target.System)
	}
	response, err := call.do(p.ctx, p.Pool, dir, directoryQuestion{q, dir})
	if errors.Is(err, isolate.ErrBusy) || errors.Is(err, context.DeadlineExceeded) && p.ctx.Err() == nil {
		p.directories[dir] = directory{stuckAt: p.now()}
		return none, errStuck
	}
	return response, err
}

func (p *pass) isStuck(dir string) bool {
	stuckAt := p.directories[dir].stuckAt
	return !stuckAt.IsZero() && p.now().Sub(stuckAt).Abs() < stuckRest
}

// listDirectory leaves the last listing standing if the call fails for a cause of the agent's own.
func (p *pass) listDirectory(dir string) listing {
	if found, err := onDirectory(p, listCall, dir, question{HostRoot: p.HostRoot}); err == nil {
		p.directories[dir] = directory{listing: found}
	}
	return p.directories[dir].listing
}

func (p *pass) askDirectory(dir string, q question) modset.Offer {
	offer, err := onDirectory(p, examineCall, dir, q)
	switch {
	case errors.Is(err, errStuck):
		return modset.Offer{Problem: &kmod.Problem{
			Reason:  waiting,
			Message: fmt.Sprintf("the bundle %s does not answer", dir),
			Fix:     "mend the file system that it is on, or keep the bundle on a local disk",
		}}
	case err != nil:
		problem := &kmod.Problem{Reason: waiting, Message: fmt.Sprintf("the bundle %s was not read: %v", dir, err), Fix: "wait; it is tried again"}
		return modset.Offer{Problem: problem, Coming: true}
	case offer.Set != nil:
		for i, f := range offer.Set.Files {
			offer.Set.Files[i].Path = strings.TrimPrefix(f.Path, ourRoot())
		}
	}
	return offer
}

func (p *pass) bundleKernels() (releases []string) {
	for _, dir := range p.wantedDirectories() {
		found, _ := onDirectory(p, kernelsCall, dir, p.question(target{})) // The next survey asks again.
		releases = append(releases, found...)
	}
	return newest(releases)
}

// warnOfWritableBundles is silent where signatures make it harmless.
func (p *pass) warnOfWritableBundles() {
	if len(p.wanted.TrustedCertificates) > 0 {
		return
	}
	for _, dir := range p.wantedDirectories() {
		if path := p.directories[dir].Writable; path != "" {
			p.impair(snapshot.BundleWritable, fmt.Sprintf("others than root can write to %s, and so put code in the kernel through the bundle %s", path, dir))
		}
	}
}
