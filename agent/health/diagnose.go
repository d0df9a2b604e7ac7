package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/lustre-agent/lustre-agent/agent/internal/mountlog"
	"github.com/lustre-agent/lustre-agent/agent/isolate"
	"github.com/lustre-agent/lustre-agent/agent/lnet"
	"github.com/lustre-agent/lustre-agent/agent/nid"
	"github.com/lustre-agent/lustre-agent/agent/snapshot"
)

func nidNames(nids []nid.NID) []string {
	names := make([]string, len(nids))
	for i, id := range nids {
		names[i] = id.String()
	}
	return names
}

// Unreachable says why none of some lost servers answers. It names the link that got furthest.
func Unreachable(lost []nid.NID, servers map[nid.NID]Server, port uint16) snapshot.Verdict {
	with := func(state lnet.PortState) string {
		return List(nidNames(slices.DeleteFunc(slices.Clone(lost), func(id nid.NID) bool { return servers[id].Port != state })))
	}
	if open := with(lnet.PortOpen); open != "" {
		return Fault(snapshot.ServerUnreachable, fmt.Sprintf("TCP port %d of %s is open, but LNet does not answer", port, open),
			"check that the NID's network is the server's, and that no NAT moves the source port out of 1018-1023")
	}
	if refused := with(lnet.PortRefused); refused != "" {
		return Fault(snapshot.ConnectionRefused, fmt.Sprintf("%s refuses TCP port %d", refused, port),
			"start LNet on the server, or mend the firewall that rejects the port; if the server listens elsewhere, set lnet's accept_port")
	}
	if unrouted := with(lnet.PortNoRoute); unrouted != "" {
		return Fault(snapshot.ServerUnreachable, "the network has no route to "+unrouted, "check this node's routes and the routers on the way")
	}
	next := "check that the servers and the fabric are up"
	if lost[0].Net.Type == nid.TCP {
		next = fmt.Sprintf("check that the servers are up and that TCP port %d is open from this node", port)
	}
	return Fault(snapshot.ServerUnreachable, "no answer from "+List(nidNames(lost)), next)
}

// Attempt is a mount that failed although its MGS answered.
type Attempt struct {
	Source    nid.Source
	Err       error
	KernelLog []string
	// UnknownOptions are those that the agent has never heard of.
	UnknownOptions []string
	// Earlier is the verdict on the attempt before. Lustre logs a repeated complaint only now and then.
	Earlier snapshot.Verdict
}

// logged returns the first line that has all the words.
func (a Attempt) logged(words ...string) string {
	for _, line := range a.KernelLog {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return line
		}
	}
	return ""
}

// Diagnose names the cause of a failed mount. The errno decides, and the kernel's log tells apart what shares one.
func Diagnose(a Attempt) snapshot.Verdict {
	a.KernelLog = mountlog.WithoutOthers(a.KernelLog, a.Source)
	is := func(errno syscall.Errno) bool { return errors.Is(a.Err, errno) }
	// A gap between the versions is only a warning, so it explains no errno that has a meaning of its own.
	version := a.complaintAbout("incompatible version", "does not support feature")
	if version == "" && (is(syscall.EINVAL) || is(syscall.EIO) || is(syscall.EPROTO)) {
		version = a.complaintAbout("is much older", "is much newer")
	}
	switch offNetwork := a.offNetwork(); {
	case offNetwork.Reason != "":
		return offNetwork
	case errors.Is(a.Err, context.DeadlineExceeded), errors.Is(a.Err, isolate.ErrBusy):
		return Fault(snapshot.TargetsUnavailable, "the MGS answers, but the mount has not returned: "+a.Source.FSName+"-MDT0000 is down, out of reach or in recovery",
			"check the metadata server, and that this node can reach it")
	case is(syscall.ENOENT):
		return a.notFound()
	case version != "":
		return Fault(snapshot.VersionIncompatible, version, "use a client and a server whose versions work together")
	case a.Earlier.Reason == snapshot.VersionIncompatible && (is(syscall.EINVAL) || is(syscall.EIO) || is(syscall.EPROTO)):
		return a.Earlier
	case is(syscall.EPROTO):
		return Fault(snapshot.VersionIncompatible, "the server refused this client's features or version", "compare the versions; the kernel logs of both name them")
	case is(syscall.EINVAL):
		return a.invalid()
	case is(syscall.EACCES), is(syscall.EPERM):
		return Fault(snapshot.AccessDenied, fmt.Sprintf("the mount was refused (%v)%s", a.Err, a.firstComplaint()),
			"check the server's nodemap and security settings, and this node's SELinux denials")
	case is(syscall.EBUSY) && a.logged("recovery") != "":
		return Fault(snapshot.Recovering, "the server is in a recovery that this client has no part in", "wait; the mount is tried again")
	case is(syscall.EBUSY):
		return Fault(snapshot.MountPointBusy, a.Err.Error(), "free the directory, or choose another mountRoot")
	case is(syscall.ENOTDIR) && a.Source.Subdirectory != "":
		return Fault(snapshot.SubdirectoryNotFound, a.Source.Subdirectory+" is not a directory", "name a directory")
	}
	return Fault(snapshot.MountFailed, fmt.Sprintf("LNet reaches the server, but the mount failed: %v%s", a.Err, a.firstComplaint()),
		"check that the MGS runs on that server, and read the kernel logs of both")
}

// complaintAbout returns a line that names one of this mount's servers and has one of the complaints.
func (a Attempt) complaintAbout(complaints ...string) string {
	for _, who := range []string{a.Source.FSName + "-", "MGS"} {
		for _, complaint := range complaints {
			if line := a.logged(who, complaint); line != "" {
				return withoutPrefix(line)
			}
		}
	}
	return ""
}

// offNetwork is the verdict on a target that has no NID on a network of this node's, or zero.
// Up to 2.16 that fails the mount with ENOENT, and the kernel prints the command that it could not carry out.
// Later clients go on, and wait for the target if it is the first MDT.
func (a Attempt) offNetwork() snapshot.Verdict {
	name := a.Source.FSName
	if a.logged(name+"-MDT0000-", "config has no valid NIDs") != "" {
		return Fault(snapshot.NoRouteToServer, "the MGS answers, but "+describeOffNetwork(name+"-MDT0000"), addNetwork)
	}
	if !errors.Is(a.Err, syscall.ENOENT) {
		return snapshot.Verdict{}
	}
	// The line reads "cmd=cf003 0:DEVICE  1:TARGET_UUID  2:NID  \x0a". Unlike the errors around it, it is logged every time.
	_, arguments, _ := strings.Cut(a.logged("cmd=cf003", " 1:"+name+"-"), " 1:")
	target, address, _ := strings.Cut(arguments, " 2:")
	address, _, _ = strings.Cut(address, " ")
	server, err := nid.ParseNID(address)
	if err != nil {
		return snapshot.Verdict{}
	}
	target = strings.TrimSuffix(strings.TrimSpace(target), "_UUID")
	return Fault(snapshot.NoRouteToServer,
		fmt.Sprintf("the MGS answers, but %s is at %s, and this node has neither the network %s nor a route to it", target, server, server.Net), addNetwork)
}

func (a Attempt) notFound() snapshot.Verdict {
	name, dir := a.Source.FSName, a.Source.Subdirectory
	const checkName = "check the file system's name in the resource; on FSx it is the mount name, not the ID"
	switch {
	case dir == "" || a.logged("'"+name+"-client'") != "":
		return Fault(snapshot.FileSystemNotFound, "the MGS knows no file system named "+name, checkName)
	case a.logged("mds_connect") != "" || a.logged("Unmounted "+name+"-client") != "":
		return Fault(snapshot.SubdirectoryNotFound, name+" has no directory "+dir, "make the directory from another client, or correct the subdirectory")
	case a.Earlier.Reason == snapshot.FileSystemNotFound, a.Earlier.Reason == snapshot.SubdirectoryNotFound:
		return a.Earlier
	}
	return Fault(snapshot.FileSystemNotFound, fmt.Sprintf("either the MGS knows no file system named %s, or that has no directory %s", name, dir), checkName)
}

func (a Attempt) invalid() snapshot.Verdict {
	const next = "remove or correct the option in mountOptions"
	for _, option := range a.UnknownOptions {
		if a.logged("Unknown option", option) != "" {
			return Fault(snapshot.OptionRejected, "this client does not know the option "+option, next)
		}
	}
	if len(a.UnknownOptions) > 0 {
		return Fault(snapshot.OptionRejected, "the kernel refused the options; unknown ones: "+List(a.UnknownOptions), next)
	}
	for _, complaint := range []string{"Unknown option", "mount option", "SELinux"} {
		if line := a.logged(complaint); line != "" {
			return Fault(snapshot.OptionRejected, withoutPrefix(line), next)
		}
	}
	if a.Earlier.Reason == snapshot.OptionRejected {
		return a.Earlier
	}
	if dir := a.Source.Subdirectory; dir != "" {
		return Fault(snapshot.MountFailed,
			"the kernel calls the mount invalid: "+dir+" is a symbolic link, or an option was refused, "+
				"or the server's version does not suit this client"+a.firstComplaint(),
			"if "+dir+" is a link, name the directory that it leads to; otherwise read this node's kernel log")
	}
	return Fault(snapshot.MountFailed, "the kernel calls the mount invalid: an option was refused, or the server's version does not suit this client"+a.firstComplaint(),
		"read this node's kernel log")
}

// firstComplaint quotes the kernel's first complaint, which is nearest to the cause.
func (a Attempt) firstComplaint() string {
	for _, line := range a.KernelLog {
		// The kernel runs lctl for some of the servers' settings. A host that has none mounts all the same.
		if strings.Contains(line, "LustreError") && !strings.Contains(line, "error invoking upcall") {
			return "; the kernel says: " + withoutPrefix(line)
		}
	}
	return ""
}

// withoutPrefix drops "LustreError: 123:0:(file.c:1:function())", whose process ID would change the message with each try.
func withoutPrefix(line string) string {
	if _, rest, found := strings.Cut(line, "()) "); found {
		return rest
	}
	_, rest, _ := strings.Cut(line, ": ")
	return rest
}
