package isolate

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ChildName is what a child is called in the process list.
const ChildName = "lustre-agent-io"

const (
	envChild     = "LUSTRE_AGENT_CHILD"
	envNamespace = "LUSTRE_AGENT_CHILD_MOUNT_NAMESPACE"
	envLockDir   = "LUSTRE_AGENT_CHILD_LOCKS"
	socketFD     = 3
)

// ServeIfChild serves calls and exits if a [Pool] started this process. Otherwise it returns at once.
func ServeIfChild() {
	if os.Getenv(envChild) == "" {
		return
	}
	runtime.LockOSThread()
	// A child lives long and holds next to nothing, so collect early.
	debug.SetGCPercent(25)
	KeepSmall()
	_ = os.WriteFile("/proc/self/comm", []byte(ChildName), 0)
	unix.CloseOnExec(socketFD)
	socket := os.NewFile(socketFD, "agent")
	joinErr := joinMountNamespace(os.Getenv(envNamespace))
	in, out := json.NewDecoder(socket), json.NewEncoder(socket)
	for {
		var m message
		if in.Decode(&m) != nil {
			os.Exit(0)
		}
		answer := newReply(nil, joinErr)
		if joinErr == nil {
			answer = newReply(serve(m))
		}
		if out.Encode(answer) != nil {
			os.Exit(0)
		}
	}
}

func serve(m message) (json.RawMessage, error) {
	run, known := handlers[m.Call]
	if !known {
		return nil, fmt.Errorf("the child has no call named %q", m.Call)
	}
	unlock, err := lock(os.Getenv(envLockDir), m.id())
	if err != nil {
		return nil, err
	}
	defer unlock()
	return run(m.Body)
}

func joinMountNamespace(path string) error {
	if path == "" {
		return nil
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the host's mount namespace %s: %w; run privileged, with hostPID", path, err)
	}
	defer func() { _ = unix.Close(fd) }()
	// setns refuses a thread that shares its root and working directory with others.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("leave the process's root: %w", err)
	}
	if err := unix.Setns(fd, unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("join the host's mount namespace: %w; run privileged, with hostPID", err)
	}
	return nil
}
