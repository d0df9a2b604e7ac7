package oci

import "testing"

func TestNearestOlderTag(t *testing.T) {
	tags := []string{
		"latest",
		"2.15-5.14.0-570.el9_6.x86_64",
		"2.15-5.14.0-570.9.1.el9_6.x86_64",
		"2.15-5.14.0-570.12.1.el9_6.x86_64",
		"2.15-5.14.0-570.13.1.el9_6.x86_64_rt",
		"2.15-5.14.0-570.14.1.el9_6.aarch64",
		"2.15-5.14.0-570.30.1.el9_6.x86_64",
		"2.14-5.14.0-570.19.1.el9_6.x86_64",
	}
	for kernel, want := range map[string]string{
		"5.14.0-570.20.1.el9_6.x86_64":    "2.15-5.14.0-570.12.1.el9_6.x86_64",
		"5.14.0-570.20.1.el9_6.x86_64_rt": "2.15-5.14.0-570.13.1.el9_6.x86_64_rt",
		"5.14.0-570.10.1.el9_6.aarch64":   "",
		"5.14.0-611.5.1.el9_7.x86_64":     "",
	} {
		if got := nearestOlder(tags, "2.15-"+kernel, "2.15-", ""); got != want {
			t.Errorf("for %s got %q; want %q", kernel, got, want)
		}
	}
}
