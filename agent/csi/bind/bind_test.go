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
		info := &mountinfo.Info{Options: "rw", VFSOptions: options}
		if err := (Request{}).checkSource(info); (err != nil) != refused {
			t.Errorf("checkSource(%s) = %v; refused should be %v", options, err, refused)
		}
		if err := (Request{LabelsAreSafe: true}).checkSource(info); err != nil {
			t.Errorf("checkSource(%s) = %v, though the runtime relabels nothing", options, err)
		}
	}
}
