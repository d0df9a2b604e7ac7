package bind

import (
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestMountsThatWouldBeRelabelledAreRefused(t *testing.T) {
	for options, refused := range map[string]bool{
		"rw,checksum,flock":          false,
		"rw,seclabel,checksum,flock": true,
		`rw,context="system_u:object_r:container_file_t:s0:c1,seclabel,c2",flock`: false,
	} {
		if err := checkSource(&mountinfo.Info{Options: "rw", VFSOptions: options}, false); (err != nil) != refused {
			t.Errorf("checkSource(%s) = %v; refused should be %v", options, err, refused)
		}
	}
}
