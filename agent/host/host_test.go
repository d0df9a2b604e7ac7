package host

import "testing"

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

func TestContextIsSetOnlyWhenEnforcing(t *testing.T) {
	for _, tt := range [][3]string{
		{"1", "ID=\"rhcos\"", "system_u:object_r:container_file_t:s0"},
		{"1", "ID=bottlerocket", "system_u:object_r:local_t:s0"},
		{"0", "ID=amzn", ""},
		{"", "ID=debian", ""},
	} {
		if got := containerContext(tt[0], tt[1]); got != tt[2] {
			t.Errorf("containerContext(%q, %q) = %q; want %q", tt[0], tt[1], got, tt[2])
		}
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
