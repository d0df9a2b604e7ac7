// Package wire holds what the lab and the daemon in each guest agree on.
// The two exchange gob values over a virtio serial port, so commands work whatever is done to the network.
package wire

// SharedDir is where every guest mounts the lab's shared directory.
const SharedDir = "/lab"

// Action is what a [Request] asks for.
type Action int

// The values of [Action].
const (
	Run    Action = iota // run Text with sh, with Data as its input
	Cancel               // kill the process group of the Run request with the same ID
	Read                 // return the file at Text
	Write                // replace the file at Text with Data
)

// Request goes to the guest.
type Request struct {
	ID     uint64
	Action Action
	Text   string
	Data   []byte
}

// Reply answers the request with the same ID. The guest sends one with ID 0 when it is ready.
type Reply struct {
	ID             uint64
	Stdout, Stderr []byte
	ExitCode       int
	// Failure says why the request could not be carried out at all.
	Failure string
}

// SetupFile is where the initramfs has the guest's [Setup].
const SetupFile = "setup"

// Setup is what the guest's init does before it starts systemd.
type Setup struct {
	// Policy, if any, is loaded into SELinux before the disks are mounted.
	Policy []byte
	// ModulesContext is the SELinux label of all that is in /lib/modules.
	ModulesContext string
	// Files are written to the root disk.
	Files map[string]string
	// ReadOnlyRoot leaves only a few directories writable, and makes /mnt a link into /var.
	ReadOnlyRoot bool
	Lockdown     bool
}
