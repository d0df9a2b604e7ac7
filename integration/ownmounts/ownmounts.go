// Package ownmounts gives a test binary a mount namespace of its own, so that tests can make real mounts
// that the machine never sees and that go with the process.
package ownmounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const envInside = "LUSTRE_AGENT_TEST_OWN_MOUNTS"

// Enter returns in a copy of the process that has its own mounts. Call it first in TestMain.
// Without root it returns at once, and [Tmpfs] fails.
func Enter() {
	if os.Getenv(envInside) != "" || os.Geteuid() != 0 {
		return
	}
	// The death signal is tied to the thread that starts the copy.
	runtime.LockOSThread()
	inside := exec.Command("/proc/self/exe", os.Args[1:]...)
	inside.Env = append(os.Environ(), envInside+"=1")
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	err := inside.Run()
	if errors.Is(err, unix.EPERM) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Tmpfs mounts an empty file system that anybody may enter, and returns its path.
// It goes at the end of the test, with whatever is mounted below it.
func Tmpfs(t testing.TB) string {
	t.Helper()
	if os.Getenv(envInside) == "" {
		t.Fatal("this test makes mounts: it needs root, with CAP_SYS_ADMIN")
	}
	// Not t.TempDir: other UIDs must get in, and a socket's path must be short.
	dir, err := os.MkdirTemp("", "mnt")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		err = unix.Mount("test", dir, "tmpfs", unix.MS_NOSUID, "mode=0755")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = unix.Unmount(dir, unix.MNT_DETACH)
		_ = os.Remove(dir)
	})
	return dir
}
