package host

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestPodUID(t *testing.T) {
	const uid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
	for text, want := range map[string]string{
		"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0f1e2d3c_4b5a_6978_8796_a5b4c3d2e1f0.slice/crio-1.scope": uid,
		"0::/kubepods/besteffort/pod" + uid + "/abc":        uid,
		"/var/lib/kubelet/pods/" + uid + "/volumes/x/mount": uid,
		"0::/system.slice/podman.service":                   "",
	} {
		if got := PodUID(text); got != want {
			t.Errorf("PodUID(%q) = %q; want %q", text, got, want)
		}
	}
}

func TestContextIsGivenWheneverAPolicyIsLoaded(t *testing.T) {
	const loaded = "system_u:system_r:kernel_t:s0\x00"
	for _, tt := range []struct{ name, enforce, kernelContext, want string }{
		{"enforcing", "1", loaded, "system_u:object_r:container_file_t:s0"},
		{"permissive", "0", loaded, "system_u:object_r:container_file_t:s0"},
		{"SELinux with no policy", "0", "kernel\x00", ""},
		{"no SELinux", "", "", ""},
	} {
		root := t.TempDir()
		if tt.enforce != "" {
			err := os.CopyFS(root+"/sys/fs/selinux", fstest.MapFS{
				"enforce":                 {Data: []byte(tt.enforce)},
				"initial_contexts/kernel": {Data: []byte(tt.kernelContext)},
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := (View{Root: root}).Facts().SELinuxContext; got != tt.want {
			t.Errorf("%s: the context is %q; want %q", tt.name, got, tt.want)
		}
	}
}

func TestContextHasATypeThatThePolicyKnows(t *testing.T) {
	for _, tt := range []struct{ osRelease, types, want string }{
		{`ID="rhcos"`, "nfs_t container_file_t", "system_u:object_r:container_file_t:s0"},
		{"ID=bottlerocket", "container_file_t local_t", "system_u:object_r:local_t:s0"},
		{"ID=amzn", "nfs_t", "system_u:object_r:nfs_t:s0"},
		{"ID=debian", "", ""},
	} {
		knows := func(context string) bool {
			return slices.Contains(strings.Fields(tt.types), strings.Split(context, ":")[2])
		}
		if got := chooseContext(tt.osRelease, knows); got != tt.want {
			t.Errorf("%s with the types %q: the context is %q; want %q", tt.osRelease, tt.types, got, tt.want)
		}
	}
}

func TestCPUsAreCountedByTheirLines(t *testing.T) {
	const stat = "cpu  30 0 9\ncpu0 10 0 3\ncpu1 10 0 3\ncpu5 10 0 3\nintr 7 0\nctxt 99\n"
	if got := onlineCPUs(stat); got != 3 {
		t.Errorf("counted %d CPUs; want 3", got)
	}
}

func TestCPUsAreTheHostsAndNotThePods(t *testing.T) {
	const counted = "COUNTED_CPUS"
	all := fmt.Sprint(View{Root: "/"}.Facts().CPUs)
	if want := os.Getenv(counted); want != "" {
		if all != want {
			t.Fatalf("on one CPU the host has %s; want %s", all, want)
		}
		return
	}
	// A child has the affinity of the thread that starts it. The thread ends with the test, as it is never unlocked.
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		t.Fatal(err)
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), counted+"="+all)
	if out, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestServerSettingIsPickedOutOfUevents(t *testing.T) {
	name, value, ok := parseServerSetting("change@/fs/lustre/osc\x00ACTION=change\x00SUBSYSTEM=lustre\x00PARAM=osc.*.x\x00SETTING=a=b\x00")
	if !ok || name != "osc.*.x" || value != "a=b" {
		t.Errorf("got %q, %q, %t", name, value, ok)
	}
	if _, _, ok := parseServerSetting("ACTION=change\x00SUBSYSTEM=block\x00PARAM=x\x00SETTING=1"); ok {
		t.Error("another subsystem's event was taken")
	}
}
