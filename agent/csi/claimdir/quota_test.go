package claimdir

import (
	"testing"
	"unsafe"
)

func TestLayoutsMatchTheHeaders(t *testing.T) {
	var a attributes
	var q quota
	for name, tt := range map[string]struct{ got, want uintptr }{
		"fsxattr":        {unsafe.Sizeof(a), ioctlGetAttributes >> 16 & 0x3fff},
		"fsx_projid":     {unsafe.Offsetof(a.project), 12},
		"if_quotactl":    {unsafe.Sizeof(q), ioctlQuota >> 16 & 0x3fff},
		"qc_id":          {unsafe.Offsetof(q.id), 8},
		"dqb_bhardlimit": {unsafe.Offsetof(q.hardKiB), 48},
		"dqb_curinodes":  {unsafe.Offsetof(q.usedInodes), 88},
		"dqb_valid":      {unsafe.Offsetof(q.valid), 112},
	} {
		if tt.got != tt.want {
			t.Errorf("%s: %d, want %d", name, tt.got, tt.want)
		}
	}
}

// Directories that exist depend on these IDs: another formula would not find their projects again.
func TestProjectIDsAreStable(t *testing.T) {
	ids := Directory{Name: "abc"}.projects()
	// SHA-256 of "abc" starts ba7816bf.
	if len(ids) != 8 || ids[0] != 1<<30+0xba7816bf/4 {
		t.Errorf("the IDs are %v", ids)
	}
}
