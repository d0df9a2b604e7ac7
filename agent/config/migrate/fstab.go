package migrate

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/mountopt"
	"github.com/lustre-agent/lustre-agent/agent/nid"
)

var (
	octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)
	hasNID      = regexp.MustCompile(`@(tcp|o2ib|efa|kfi|gni)\d*\b`)
	isDigits    = regexp.MustCompile(`^\d+$`)
)

func unescape(field string) string {
	return octalEscape.ReplaceAllStringFunc(field, func(escape string) string {
		b, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(b)})
	})
}

func (im *importer) addFstabLine(at place, fields []string) {
	if comment := slices.IndexFunc(fields, func(f string) bool { return f[0] == '#' }); comment >= 0 {
		fields = fields[:comment]
	}
	if len(fields) < 3 || !isLustreType(fields[2]) || fields[1] == "-t" {
		im.explainOtherLine(at, fields)
		return
	}
	im.concerned++
	device, root := unescape(fields[0]), unescape(fields[1])
	if fields[2] == "lustre_tgt" || isTarget(device) {
		im.notef(at, "left out %s: it is a server's target, and the agent mounts only clients", device)
		return
	}
	source, err := nid.ParseSource(device)
	if err != nil {
		im.failf(at, "source: %v", err)
		return
	}
	if err := v1.CheckMountRoot(root); err != nil {
		im.failf(at, "mount point: %v", err)
		return
	}
	var words []string
	if len(fields) > 3 {
		words = mountopt.Split(unescape(fields[3]))
	}
	if i := slices.IndexFunc(fields[min(len(fields), 4):], func(f string) bool { return !isDigits.MatchString(f) }); i >= 0 {
		im.failf(at, "%.100q stands where a number belongs; remove the blank from the options", fields[4+i])
		return
	}
	options, ok := im.mountOptions(at, words)
	if !ok {
		return
	}
	if slices.Contains(words, "noauto") && !slices.Contains(words, "x-systemd.automount") {
		im.notef(at, "%s is noauto, but the agent will keep it mounted; set onDemand or maintenance if it should not", root)
	}
	fs := newFileSystem(at, sourceSpec(source))
	fs.Spec.MountRoot, fs.Spec.MountOptions = path.Clean(root), options
	fs.Name = im.freeName(path.Base(root), root)
	im.add(fs)
}

func isLustreType(field string) bool { return field == "lustre" || field == "lustre_tgt" }

// isTarget recognizes a block device, a label, and a ZFS dataset.
func isTarget(device string) bool {
	return strings.HasPrefix(device, "/") || strings.Contains(device, "=") && !strings.Contains(device, ":/") ||
		strings.Contains(device, "/") && !strings.ContainsAny(device, "@:") && !isDigits.MatchString(device[:1])
}

// explainOtherLine speaks up about a line that is not a Lustre entry, yet has to do with Lustre.
func (im *importer) explainOtherLine(at place, fields []string) {
	line := strings.Join(fields, " ")
	isLustre := hasNID.MatchString(line) || slices.Contains(fields, "lustre") && strings.Contains(line, ":/")
	switch {
	case slices.ContainsFunc(fields, func(f string) bool { return slices.Contains([]string{"mount", "lnetctl", "lctl"}, path.Base(f)) }) &&
		(isLustre || strings.Contains(line, "ctl ")):
		im.concerned++
		im.notef(at, "left out %.100q: it is a command, and only fstab, modprobe.d and lnet.conf are read", line)
	case isLustre:
		im.concerned++
		im.failf(at, "%.100q is not an fstab line of type lustre; write `SOURCE DIRECTORY lustre OPTIONS`, with \\040 for a blank in a field", line)
	case len(fields) > 3 && strings.Contains(fields[3], "bind"):
		for _, fs := range im.fileSystems {
			if strings.HasPrefix(unescape(fields[0])+"/", fs.Root()+"/") {
				im.notef(at, "left out the bind mount at %s, which is a part of %s; add a resource with that subdirectory if you need it", fields[1], fs.Name)
			}
		}
	}
}

func sourceSpec(source nid.Source) v1.FileSystemSpec {
	return v1.FileSystemSpec{Name: source.FSName, MGSNids: source.MGSNids(), Subdirectory: source.Subdirectory}
}

// mountOptions returns the canonical options, and notes the difference.
func (im *importer) mountOptions(at place, words []string) ([]string, bool) {
	var kept, dropped []string
	for _, word := range words {
		alone, err := mountopt.Parse([]string{word})
		switch bad, _ := errors.AsType[*mountopt.Error](err); {
		case bad != nil && (strings.HasPrefix(word, "mgsname=") || strings.HasPrefix(word, "skpath=")):
			im.notef(at, "left out %v", bad)
		case bad == nil && len(alone.List()) == 0:
			dropped = append(dropped, word)
		default:
			kept = append(kept, word)
		}
	}
	options, err := mountopt.Parse(kept)
	if err != nil {
		im.failf(at, "%v", err)
		return nil, false
	}
	if dropped = slices.DeleteFunc(dropped, func(word string) bool { return word == "defaults" }); len(dropped) > 0 {
		im.notef(at, "left out %.300s: for mount(8), mount.lustre or systemd, and not for the kernel", strings.Join(dropped, ", "))
	}
	if unknown := options.Unknown(); len(unknown) > 0 {
		im.notef(at, "kept %s, which Lustre up to 2.17 does not know and would refuse; remove what your client lacks", strings.Join(unknown, ", "))
	}
	if overridden := options.Overridden(); len(overridden) > 0 {
		im.notef(at, "kept %s, though a later option overrides it", strings.Join(overridden, ", "))
	}
	return options.List(), true
}
