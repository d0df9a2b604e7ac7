package kubenode

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	image "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/integration/cluster"
	"github.com/lustre-agent/lustre-agent/integration/lab"
)

const (
	// WorkloadImage is busybox, on every node. By default it sleeps. Its shell is /bin/sh.
	WorkloadImage = "localhost/workload:1"
	// AgentImage is what the Containerfile makes of this checkout, on every node.
	AgentImage = agentRepository + ":" + agentTag

	agentRepository = "localhost/lustre-agent"
	agentTag        = "lab"
)

func buildImages(l *lab.Lab) ([]string, error) {
	const agent, workload = "agent-image.tar", "workload-image.tar"
	root, err := cluster.RepositoryRoot()
	if err != nil {
		return nil, err
	}
	return []string{filepath.Join(lab.SharedDir, agent), filepath.Join(lab.SharedDir, workload)},
		errors.Join(buildAgentImage(root, agentTag, filepath.Join(l.Dir(), agent)), buildWorkloadImage(filepath.Join(l.Dir(), workload)))
}

// buildAgentImage builds the source tree with its own script and Containerfile.
func buildAgentImage(source, tag, archive string) error {
	root, err := cluster.RepositoryRoot()
	if err != nil {
		return err
	}
	// A lasting directory lets go skip the link when nothing changed. Suites that run side by side take turns in it.
	dist := filepath.Join(root, ".cache", "kubenode", tag)
	if err := os.MkdirAll(dist, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(dist)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	stage := exec.Command(filepath.Join(source, "scripts", "release.sh"), "stage")
	stage.Env = append(stage.Environ(), "DIST="+dist, "ARCHES=amd64", "VERSION="+tag)
	if _, err := output(stage); err != nil {
		return err
	}
	store := filepath.Join(dist, "store")
	_, err = output(exec.Command("buildah", "--root", store, "--runroot", store, "--storage-driver=vfs", "build", "--quiet", "--isolation=chroot",
		"--platform=linux/amd64", "--file", filepath.Join(source, "Containerfile"),
		"--tag", "docker-archive:"+archive+":"+agentRepository+":"+tag, filepath.Join(dist, "image")))
	return errors.Join(err, os.RemoveAll(store))
}

func buildWorkloadImage(archive string) error {
	files, err := busyboxTree()
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil },
		tarball.WithCompressionLevel(gzip.NoCompression))
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(empty.Image, &image.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: image.RootFS{Type: "layers"},
		// As PID 1, a plain sleep would ignore SIGTERM and hold up every deletion.
		Config: image.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"}},
	})
	if err != nil {
		return err
	}
	workload, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(WorkloadImage)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, tag, workload)
}

// busyboxTree returns a tar archive of the host's busybox, with a link for each of its commands.
func busyboxTree() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, fmt.Errorf("%w; install busybox-static", err)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if file, err := elf.NewFile(bytes.NewReader(program)); err != nil || file.Section(".interp") != nil {
		return nil, fmt.Errorf("%s is not a static program; install busybox-static", path)
	}
	commands, err := output(exec.Command(path, "--list"))
	if err != nil {
		return nil, err
	}
	var tree bytes.Buffer
	w := tar.NewWriter(&tree)
	errs := []error{
		w.WriteHeader(&tar.Header{Name: "tmp/", Mode: 0o1777}),
		w.WriteHeader(&tar.Header{Name: "bin/", Mode: 0o755}),
		w.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}),
	}
	_, err = w.Write(program)
	for command := range strings.FieldsSeq(commands) {
		if command != "busybox" {
			errs = append(errs, w.WriteHeader(&tar.Header{Name: "bin/" + command, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}))
		}
	}
	err = errors.Join(append(errs, err, w.Close())...)
	return tree.Bytes(), err
}
