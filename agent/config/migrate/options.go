package migrate

import (
	"errors"
	"slices"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

// subdirOption makes mount(8) attach a directory of the file system in place of its root.
const subdirOption = "X-mount.subdir="

// setMountOptions gives a spec the canonical options, and notes each difference. It is false after a fault.
func (im *importer) setMountOptions(at place, spec *v1.FileSystemSpec, words []string) bool {
	var kept, dropped []string
	for _, word := range words {
		word = strings.TrimSpace(word)
		alone, err := mountopt.Parse([]string{word})
		switch bad, _ := errors.AsType[*mountopt.Error](err); {
		case word == "" || word == "defaults":
		case strings.HasPrefix(word, subdirOption):
			below := strings.Trim(strings.TrimPrefix(word, subdirOption), `"`)
			if spec.Subdirectory, err = nid.CleanSubdirectory(spec.Subdirectory + "/" + below); err != nil {
				im.failf(at, "%.100s: %v", word, err)
				return false
			}
			im.notef(at, "%.100q becomes the subdirectory", word)
		case bad != nil && (strings.HasPrefix(word, "mgsname=") || strings.HasPrefix(word, "skpath=")):
			im.notef(at, "left out %v", bad)
		case bad == nil && len(alone.List()) == 0:
			dropped = append(dropped, word)
		case bad == nil && len(alone.List()) > 1:
			im.notef(at, "%s becomes %s, which it stands for", word, strings.Join(alone.List(), ", "))
			kept = append(kept, word)
		default:
			kept = append(kept, word)
		}
	}
	options, err := mountopt.Parse(kept)
	if err != nil {
		im.failf(at, "%v", err)
		return false
	}
	if len(dropped) > 0 {
		im.notef(at, "left out %.300s: for mount(8), mount.lustre or systemd, and not for the kernel", strings.Join(dropped, ", "))
	}
	if unknown := options.Unknown(); len(unknown) > 0 {
		im.notef(at, "kept %s, which Lustre up to 2.17 does not know and would refuse; remove what your client lacks", strings.Join(unknown, ", "))
	}
	if slices.Contains(kept, "unique_fsid") {
		im.notef(at, "kept unique_fsid, a vendor's option: it needs Azure's client, 2.15.8 or later")
	}
	if overridden := options.Overridden(); len(overridden) > 0 {
		im.notef(at, "kept %s, though a later option overrides it", strings.Join(overridden, ", "))
	}
	spec.MountOptions = options.List()
	return true
}
