package main

import (
	"strings"
	"testing"
)

// A mistake that parseFlags finds is exit code 2, and the cluster is never called.
func TestBadFlagsAreRefusedBeforeAnythingRuns(t *testing.T) {
	t.Setenv("AWS_PROFILE", "absent")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", t.TempDir()+"/none")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/none")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for flag, want := range map[string]string{
		"--fsx":                    "read the AWS settings",
		"--fsx-mount-root=/etc":    "--fsx-mount-root",
		"--fsx-poll-interval=1ms":  "give 100ms or more",
		"--admission-listen=9443":  "such as :9443",
		"--disable=volume":         `there is no part "volume"`,
		"--cray-namespaces=nnf-.*": "not a namespace's name",
	} {
		if _, err := parseFlags([]string{"--namespace=n", flag}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", flag, err, want)
		}
	}
}
