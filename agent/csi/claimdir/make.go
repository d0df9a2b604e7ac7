package claimdir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lustre-agent/lustre-agent/agent/csi/beneath"
	"github.com/lustre-agent/lustre-agent/internal/layout"
)

// A directory is born as stageName/draftName and renamed into place, so its final name never has the wrong owner.
const draftName = "draft"

func (d Directory) stageName() string { return "." + d.Name + ".new" }

func makeDirectory(r Request) (Made, error) {
	d := r.Directory
	step := beneath.Dir.Child
	if d.Inode == 0 {
		step = makeChild
	}
	parent, parentStat, err := openParent(r, step)
	if err != nil {
		return Made{}, err
	}
	defer parent.Close()
	var wanted layout.Layout
	if d.Inode == 0 {
		if wanted, err = r.checkedLayout(parent, ownerOf(parentStat)); err != nil {
			return Made{}, err
		}
		if err := d.create(parent, parentStat); err != nil {
			return Made{}, err
		}
	}
	dir, stat, err := r.openDirectory(parent)
	if err != nil {
		return Made{}, err
	}
	defer dir.Close()
	owner := ownerOf(stat)
	if wanted != nil {
		if err := setLayout(dir, owner, d.Mode, wanted); err != nil {
			return Made{}, err
		}
	}
	if d.Inode == 0 {
		if err := owner.ifRefused(func() error { return chmod(dir, d.Mode) }); err != nil {
			return Made{}, err
		}
	}
	if err := d.label(parent); err != nil {
		return Made{}, err
	}
	made := Made{Inode: stat.Ino, FileSystemBytes: r.fileSystemBytes()}
	if r.NFS {
		made.NoQuota = "NFS has no project quotas"
		return made, nil
	}
	made.Project, err = d.limit(dir, owner)
	if isUnsupported(err) {
		made.NoQuota = err.Error()
	} else if err != nil {
		return Made{}, err
	}
	return made, nil
}

func makeChild(dir beneath.Dir, name string) (beneath.Dir, error) {
	child, err := dir.Child(name)
	if !errors.Is(err, unix.ENOENT) {
		return child, err
	}
	if err := mkdir(dir, name, parentMode); err != nil && !errors.Is(err, unix.EEXIST) {
		return beneath.Dir{}, explainSquash(err)
	}
	return dir.Child(name)
}

func (d Directory) create(parent beneath.Dir, parentStat unix.Stat_t) (err error) {
	if parentStat.Mode&0o022 != 0 {
		return fmt.Errorf("%s has mode %04o, so tenants could swap the directories in it; run chmod %o on it, or choose another basePath or subdirectory",
			parent.Path, parentStat.Mode&0o7777, parentMode)
	}
	if err := d.removeStage(parent); err != nil {
		return err
	}
	// The parent must be root's, as the server sees root; that is checked below. So another UID there means root squash.
	ownerDrafts := d.Owner != nil && parentStat.Uid != 0
	stageMode := uint32(0o700)
	if ownerDrafts {
		// A later chmod would not do: the draft may go to another MDT, which checks against the mode that it saw first.
		stageMode = 0o733
	}
	if err := mkdir(parent, d.stageName(), stageMode); err != nil {
		return explainSquash(err)
	}
	defer func() { err = errors.Join(err, d.removeStage(parent)) }()
	stage, err := parent.Child(d.stageName())
	if err != nil {
		return err
	}
	defer stage.Close()
	// What was just made shows who the server takes root for.
	self, err := statOf(stage)
	if err != nil {
		return err
	}
	if parentStat.Uid != self.Uid {
		return fmt.Errorf("%s belongs to UID %d, who could swap the directories in it; give it to UID %d, or choose another basePath or subdirectory",
			parent.Path, parentStat.Uid, self.Uid)
	}
	if existing, err := parent.Child(d.Name); !errors.Is(err, unix.ENOENT) {
		if err == nil {
			existing.Close()
		}
		return err
	}
	draft := d.draftAsRoot
	if ownerDrafts {
		draft = d.draftAsOwner
	}
	if err := draft(stage); err != nil {
		return err
	}
	return pathError("rename into", parent.Path, unix.Renameat(stage.FD, draftName, parent.FD, d.Name))
}

func (d Directory) draftAsRoot(stage beneath.Dir) error {
	if err := mkdir(stage, draftName, 0o700); err != nil || d.Owner == nil {
		return err
	}
	return pathError("chown in", stage.Path, unix.Fchownat(stage.FD, draftName, int(d.Owner.UID), int(d.Owner.GID), unix.AT_SYMLINK_NOFOLLOW))
}

// draftAsOwner is for a squashed root, which cannot give a directory away. The stage is open to all until the draft
// is made, under a name that nobody can list.
func (d Directory) draftAsOwner(stage beneath.Dir) error {
	// The draft is writable because moving a directory writes its "..".
	if err := d.Owner.do(func() error { return mkdir(stage, draftName, 0o733) }); err != nil {
		return fmt.Errorf("the server squashes root, and as UID %d: %w", d.Owner.UID, err)
	}
	if err := chmod(stage, 0o711); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(stage.FD, draftName, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return pathError("stat in", stage.Path, err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Uid != d.Owner.UID {
		return fmt.Errorf("what UID %d made in %s belongs to UID %d; the server must not squash or map that UID", d.Owner.UID, stage.Path, stat.Uid)
	}
	return nil
}

func (d Directory) removeStage(parent beneath.Dir) error {
	stage, err := parent.Child(d.stageName())
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := unlink(stage, draftName, unix.AT_REMOVEDIR); err != nil {
		return err
	}
	return unlink(parent, d.stageName(), unix.AT_REMOVEDIR)
}

// mkdir gives exactly this mode. The umask belongs to the child alone, which runs one call at a time.
func mkdir(dir beneath.Dir, name string, mode uint32) error {
	defer unix.Umask(unix.Umask(0))
	return pathError("mkdir", dir.Path+"/"+name, unix.Mkdirat(dir.FD, name, mode))
}

func explainSquash(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; if the server squashes root, make the directory above the tenants' own by hand, owned by the squash UID, with mode %o", err, parentMode)
	}
	return err
}
