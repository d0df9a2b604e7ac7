//go:build kernel

package csi

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/node"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
	"github.com/lustre-agent/lustre-agent/integration/ownmounts"
)

func (r *rig) wantBinds(want int) []*mountinfo.Info {
	r.Helper()
	binds, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(r.kubeletDir, "pods")))
	r.must(err)
	if len(binds) != want {
		r.Fatalf("there are %d binds, want %d", len(binds), want)
	}
	return binds
}

func (r *rig) wantUsers(want ...string) {
	r.Helper()
	var got []string
	for _, use := range *r.uses.Load() {
		got = append(got, use.Pod)
	}
	if !slices.Equal(got, want) {
		r.Errorf("the users are %q, want %q", got, want)
	}
}

func outage(fs *snapshot.FileSystem) {
	fs.Verdict = snapshot.Verdict{Reason: snapshot.ServerUnreachable, Message: "no answer from 10.0.0.1@tcp"}
}

func TestAPodSeesOnlyItsSubdirectory(t *testing.T) {
	r, v := newRig(t), teamVolume
	v.Subdirectory = "projects/a b"
	r.must(os.MkdirAll(filepath.Join(r.mount, v.Subdirectory), 0o755))
	r.must(r.publish(v, "job"))
	r.must(r.publish(v, "job"))
	r.wantBinds(1)
	r.wantUsers("team/job")
	r.must(os.WriteFile(filepath.Join(r.target("job"), "result"), nil, 0o644))

	r.must(r.unpublish(r.target("job")))
	r.must(r.unpublish(r.target("job")))
	r.wantBinds(0)
	r.wantUsers()
	_, err := os.Stat(filepath.Join(r.mount, v.Subdirectory, "result"))
	r.must(err)
}

func TestNoPathLeadsOutOfTheMount(t *testing.T) {
	r := newRig(t)
	r.must(os.MkdirAll(filepath.Join(r.mount, "real/below"), 0o755))
	r.must(os.Symlink(t.TempDir(), filepath.Join(r.mount, "outward")))
	r.must(os.Symlink("real", filepath.Join(r.mount, "inward")))
	r.must(os.Mkdir(filepath.Join(r.mount, "foreign"), 0o755))
	r.must(unix.Mount(t.TempDir(), filepath.Join(r.mount, "foreign"), "", unix.MS_BIND, ""))
	r.must(unix.Mkfifo(filepath.Join(r.mount, "pipe"), 0o644))
	for subdirectory, words := range map[string]string{
		"outward": "is a symbolic link", "inward": "is a symbolic link", "inward/below": "inward is a symbolic link",
		"foreign": "another mount", "pipe": "not a directory", "absent": "SubdirectoryNotFound",
	} {
		v := teamVolume
		v.Subdirectory = subdirectory
		wantRefusal(t, r.publish(v, "job"), codes.Unavailable, words)
	}
	r.wantBinds(0)
}

func TestABareMountPointIsNeverBound(t *testing.T) {
	r := newRig(t)
	bare := filepath.Join(r.mount, "bare")
	r.must(os.Mkdir(bare, 0o755))
	r.show(func(fs *snapshot.FileSystem) { fs.Path = bare })
	wantRefusal(t, r.publish(teamVolume, "job"), codes.Unavailable, "no tmpfs file system is mounted at "+bare)
	r.wantBinds(0)
}

func TestRefusalsNameTheCause(t *testing.T) {
	r := newRig(t)
	stranger, elsewhere := teamVolume, teamVolume
	stranger.Namespace, elsewhere.FileSystem = "other", "home"
	wantRefusal(t, r.publish(stranger, "job"), codes.PermissionDenied, "not given to namespace other")
	wantRefusal(t, r.publish(elsewhere, "job"), codes.Unavailable, "no file system home")

	request := kubeletRequest(teamVolume, "job", r.target("job"))
	request.VolumeCapability.GetMount().MountFlags = []string{"flock", "noatime"}
	wantRefusal(t, r.send(request), codes.FailedPrecondition, "options noatime,")

	wantRefusal(t, r.send(kubeletRequest(teamVolume, "job", t.TempDir())), codes.InvalidArgument, "--kubelet-dir")
	wantRefusal(t, r.unpublish(r.mount), codes.InvalidArgument, "--kubelet-dir")
	wantRefusal(t, r.unpublish(r.kubeletDir+"/pods/.."), codes.InvalidArgument, "--kubelet-dir")

	r.give(v1.FileSystemSpec{Namespaces: map[string]v1.NamespaceAccess{"team": {Subdirectory: "team"}}})
	wantRefusal(t, r.publish(teamVolume, "job"), codes.PermissionDenied, "no longer gives")
	r.give(v1.FileSystemSpec{Maintenance: true, Namespaces: map[string]v1.NamespaceAccess{"team": {}}})
	wantRefusal(t, r.publish(teamVolume, "job"), codes.Unavailable, "Maintenance")
	r.wantBinds(0)
	r.wantUsers()
}

func TestReadOnlyVolumesOutlastARemount(t *testing.T) {
	r, v := newRig(t), teamVolume
	v.ReadOnly = true
	second := ownmounts.Tmpfs(t)
	r.show(func(fs *snapshot.FileSystem) { fs.ReadOnlyPath = second })
	wantRefusal(t, r.publish(v, "job"), codes.Unavailable, "not mounted read-only")

	r.must(unix.Mount("", second, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	r.must(r.publish(v, "job"))
	// As runc does for a container's "rw".
	r.must(unix.Mount("", r.target("job"), "", unix.MS_REMOUNT|unix.MS_BIND, ""))
	if err := os.WriteFile(filepath.Join(r.target("job"), "x"), nil, 0o644); !errors.Is(err, unix.EROFS) {
		t.Errorf("a write gives %v, want EROFS", err)
	}
}

func TestAPodsOwnReadOnlyNeedsNoSecondMount(t *testing.T) {
	r := newRig(t)
	request := kubeletRequest(teamVolume, "job", r.target("job"))
	request.Readonly = true
	r.must(r.send(request))
	if options := r.wantBinds(1)[0].Options; options != "ro,nosuid,relatime" {
		t.Errorf("the bind has the options %s, want ro beside those of the host mount", options)
	}
	r.must(os.WriteFile(filepath.Join(r.mount, "x"), nil, 0o644))
}

func TestTheFirstUseBringsTheMount(t *testing.T) {
	r := newRig(t)
	r.show(func(fs *snapshot.FileSystem) { fs.Verdict, fs.Mounted = snapshot.Verdict{Reason: snapshot.Idle}, false })
	go func() {
		for len(*r.uses.Load()) == 0 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		r.show(func(*snapshot.FileSystem) {})
	}()
	r.must(r.publish(teamVolume, "job"))
	r.wantBinds(1)
}

func (r *rig) wantUse(want node.Use) {
	r.Helper()
	uses := *r.uses.Load()
	at := slices.IndexFunc(uses, func(use node.Use) bool { return use.Pod == want.Pod })
	if at < 0 || uses[at].Waiting != want.Waiting || uses[at].Instance != want.Instance {
		r.Errorf("the uses are %+v; want one like %+v", uses, want)
	}
}

func TestEachVolumeRemembersTheMountThatItCameFrom(t *testing.T) {
	r := newRig(t)
	r.show(func(fs *snapshot.FileSystem) { fs.Instance = "old" })
	r.must(r.publish(teamVolume, "before"))

	edited := ownmounts.Tmpfs(t)
	r.must(os.WriteFile(filepath.Join(edited, "marker"), nil, 0o600))
	r.show(func(fs *snapshot.FileSystem) { fs.Instance, fs.VolumePath = "new", edited })
	r.must(r.publish(teamVolume, "after"))
	if _, err := os.Stat(filepath.Join(r.target("after"), "marker")); err != nil {
		t.Errorf("the new pod does not have the new mount: %v", err)
	}

	r.stop()
	r.start()
	r.wantUse(node.Use{Pod: "team/before", Instance: "old"})
	r.wantUse(node.Use{Pod: "team/after", Instance: "new"})
}

func TestARefusedPodHoldsNoMount(t *testing.T) {
	r := newRig(t)
	r.show(outage)
	wantRefusal(t, r.publish(teamVolume, "in-outage"), codes.Unavailable, "ServerUnreachable")
	r.wantUse(node.Use{Pod: "team/in-outage", Waiting: true})

	r.show(func(fs *snapshot.FileSystem) { fs.Instance, fs.Path = "bare", t.TempDir() })
	if r.publish(teamVolume, "not-bound") == nil {
		t.Fatal("a bare directory was bound")
	}
	r.wantUse(node.Use{Pod: "team/not-bound", Waiting: true})
}

func TestRunningPodsOutlastARestartInAnOutage(t *testing.T) {
	r := newRig(t)
	r.must(r.publish(teamVolume, "running"))
	before := r.wantBinds(1)[0].ID
	r.stop()
	r.show(outage)
	r.start()
	r.wantUsers("team/running")

	wantRefusal(t, r.publish(teamVolume, "new"), codes.Unavailable, "ServerUnreachable: no answer from 10.0.0.1@tcp")
	r.wantUsers("team/new", "team/running")
	r.give(v1.FileSystemSpec{})
	r.must(r.publish(teamVolume, "running"))
	if after := r.wantBinds(1)[0].ID; after != before {
		t.Errorf("the bind's mount ID went from %d to %d", before, after)
	}
	r.plugin.ledger.expire(time.Now().Add(patience + time.Second))
	r.wantUsers("team/running")
	r.must(r.unpublish(r.target("running")))
	r.wantBinds(0)
}

func TestABindThatSomebodyRemovedIsNotTrusted(t *testing.T) {
	r := newRig(t)
	for _, pod := range []string{"asks", "gone", "stays"} {
		r.must(r.publish(teamVolume, pod))
	}
	r.must(unix.Unmount(r.target("asks"), unix.MNT_DETACH))
	r.must(unix.Unmount(r.target("gone"), unix.MNT_DETACH))
	r.must(r.publish(teamVolume, "asks"))
	r.wantBinds(2)
	r.plugin.sweep(t.Context())
	r.wantUsers("team/asks", "team/stays")
}

func TestADamagedLedgerStopsNothing(t *testing.T) {
	r := newRig(t)
	r.must(r.publish(teamVolume, "job"))
	r.stop()
	path, err := r.plugin.ledger.path(r.target("job"))
	r.must(errors.Join(err, os.WriteFile(path, []byte(`{"vers`), 0o600)))
	r.start()
	r.must(r.publish(teamVolume, "job"))
	r.wantBinds(1)
	r.wantUsers("team/job")
}

func TestTheSocketRegistersAndGoes(t *testing.T) {
	r := newRig(t)
	info, err := registration.NewRegistrationClient(r.conn).GetInfo(t.Context(), &registration.InfoRequest{})
	if err != nil || info.GetName() != "lustre-agent.io" || info.GetType() != registration.CSIPlugin {
		t.Errorf("GetInfo = %v, %v", info, err)
	}
	r.stop()
	if _, err := os.Lstat(r.socket()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the socket is left behind: %v", err)
	}
}
