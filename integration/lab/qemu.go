package lab

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Most of these spare the emulator work. The timer checks would fail on a busy host.
const baseCommandLine = "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 " +
	"no_timer_check tsc=reliable nowatchdog rcupdate.rcu_cpu_stall_suppress=1 rcupdate.rcu_expedited=1 " +
	"8250.nr_uarts=1 systemd.unit=multi-user.target systemd.show_status=0"

func (g *Guest) commandLine() string {
	line := baseCommandLine + " " + profiles[g.Profile].securityParameters()
	if g.Tracing {
		return line
	}
	return line + " initcall_blacklist=tracer_init_tracefs,init_kprobe_trace,trace_eval_init,init_kprobes"
}

// machine is one run of QEMU, from power on to power off.
type machine struct {
	qemu    *os.Process
	exited  chan struct{}
	channel *channel
	monitor *monitor
}

func (g *Guest) startMachine() (*machine, error) {
	args, err := g.qemuArguments()
	if err != nil {
		return nil, err
	}
	console, err := os.OpenFile(filepath.Join(g.dir, "console"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer console.Close()
	files, err := g.startFileServer(console)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	commands, qemuCommands, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer qemuCommands.Close()
	control, qemuControl, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, commands.Close())
	}
	defer qemuControl.Close()

	cmd := g.lab.Command("qemu-system-x86_64", append(args,
		"-chardev", "socket,id=files,fd=3", "-device", "vhost-user-fs-pci,chardev=files,tag=lab",
		"-chardev", "socket,id=commands,fd=4", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=commands",
		"-chardev", "socket,id=control,fd=5", "-mon", "control,mode=control",
		"-chardev", "stdio,id=console", "-serial", "chardev:console")...)
	cmd.ExtraFiles = []*os.File{files, qemuCommands, qemuControl}
	cmd.Stdout, cmd.Stderr = console, console
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, commands.Close(), control.Close())
	}
	m := &machine{qemu: cmd.Process, exited: make(chan struct{}), channel: newChannel(commands), monitor: newMonitor(control)}
	go func() {
		_ = cmd.Wait() // QEMU's complaints are in the console file
		control.Close()
		commands.Close()
		close(m.exited)
	}()
	return m, nil
}

func (g *Guest) qemuArguments() ([]string, error) {
	kernel, err := g.kernelImage()
	if err != nil {
		return nil, err
	}
	setup, err := profiles[g.Profile].setup()
	if err != nil {
		return nil, err
	}
	daemon, err := g.lab.daemon()
	if err != nil {
		return nil, err
	}
	initramfs := filepath.Join(g.dir, "initramfs")
	if err := writeInitramfs(initramfs, daemon, g.Kernel, setup); err != nil {
		return nil, err
	}
	machineID := sha256.Sum256([]byte(g.Name))
	args := []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-name", g.Name,
		"-accel", "tcg,tb-size=512", "-cpu", "qemu64,+rdrand", "-smp", fmt.Sprint(g.CPUs), "-m", fmt.Sprint(g.MemoryMiB),
		"-object", fmt.Sprintf("memory-backend-memfd,id=memory,size=%dM,share=on", g.MemoryMiB),
		"-machine", "pc,memory-backend=memory,smm=off,vmport=off,i8042=off",
		"-kernel", kernel, "-initrd", initramfs,
		"-append", fmt.Sprintf("%s %s systemd.hostname=%s systemd.machine_id=%x %s", g.commandLine(), clockParameter(), g.Name, machineID[:16], g.CommandLine),
	}
	disks, err := g.disks()
	if err != nil {
		return nil, err
	}
	for i, disk := range disks {
		args = append(args, "-drive", fmt.Sprintf("id=disk%d,if=none,format=qcow2,file.cache.no-flush=on,file.filename=%s", i, disk),
			"-device", fmt.Sprintf("virtio-blk-pci,drive=disk%d", i))
	}
	for i, disk := range g.SharedDisks {
		args = append(args,
			"-drive", fmt.Sprintf("id=shared%d,if=none,format=raw,file.locking=off,file.cache.no-flush=on,file.filename=%s", i, disk),
			"-device", fmt.Sprintf("virtio-blk-pci,drive=shared%d,share-rw=on", i))
	}
	for i := range g.NICs {
		if g.NICs[i].tap == "" {
			if err := g.lab.addPort(&g.NICs[i]); err != nil {
				return nil, err
			}
		}
		netdev, device := g.NICs[i].qemuOptions()
		args = append(args, "-netdev", netdev, "-device", device)
	}
	return args, g.writeNetworkSetup()
}

func (g *Guest) kernelImage() (string, error) {
	if g.KernelImage != "" {
		return g.KernelImage, nil
	}
	if profiles[g.Profile].lockdown {
		kernel, err := NewTrustingKernel(g.Kernel)
		return kernel.Image, err
	}
	dir, err := KernelDir(g.Kernel)
	return filepath.Join(dir, "boot", "vmlinuz-"+g.Kernel), err
}

// disks returns the guest's own writable layers over the root image and the modules image.
func (g *Guest) disks() ([]string, error) {
	extra := slices.Clone(g.Modules)
	if g.Lustre != "" {
		tree, err := FindLustre(g.Lustre)
		if err != nil {
			return nil, err
		}
		if tree.Kernel == g.Kernel {
			extra = append(extra, tree.ModulesDir())
		}
	}
	root, err := rootImage()
	if err != nil {
		return nil, err
	}
	var signing KeyPair
	if profiles[g.Profile].lockdown {
		kernel, err := NewTrustingKernel(g.Kernel)
		if err != nil {
			return nil, err
		}
		signing = kernel.KeyPair
	}
	modules, err := modulesImage(g.Kernel, extra, signing)
	if err != nil {
		return nil, err
	}
	var layers []string
	for _, image := range []string{root, modules} {
		layer := filepath.Join(g.dir, filepath.Base(filepath.Dir(image))+".qcow2")
		if _, err := os.Stat(layer); err != nil {
			if err := runAll([]string{"qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image, layer}); err != nil {
				return nil, err
			}
		}
		layers = append(layers, layer)
	}
	return layers, nil
}

// startFileServer starts virtiofsd and returns a connection to it, for QEMU. It exits when that closes.
func (g *Guest) startFileServer(log *os.File) (*os.File, error) {
	// Newer distributions ship the rewrite in Rust, which has other flags.
	args := []string{"/usr/libexec/virtiofsd", "--shared-dir=" + g.lab.Dir(), "--sandbox=chroot", "--cache=auto", "--log-level=error"}
	if _, err := os.Stat(args[0]); err != nil {
		args = []string{"/usr/lib/qemu/virtiofsd", "-o", "sandbox=chroot,cache=auto,timeout=0,log_level=err,source=" + g.lab.Dir(), "--rlimit-nofile=0"}
	}
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(g.dir, "files")}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	listening, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer listening.Close()
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	cmd := g.lab.Command(args[0], append(args[1:], "--fd=3")...)
	cmd.ExtraFiles = []*os.File{listening}
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	return conn.File()
}

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "qemu"), os.NewFile(uintptr(fds[1]), "lab"), nil
}

// monitor sends commands to QEMU itself.
type monitor struct {
	conn    *os.File
	replies *json.Decoder
	greeted bool
}

func newMonitor(conn *os.File) *monitor { return &monitor{conn: conn, replies: json.NewDecoder(conn)} }

// run runs a command of the human monitor that prints nothing when it works.
func (m *monitor) run(command string) error {
	if err := m.conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	if !m.greeted {
		if _, err := m.exchange(`{"execute":"qmp_capabilities"}`); err != nil {
			return err
		}
		m.greeted = true
	}
	result, err := m.exchange(fmt.Sprintf(`{"execute":"human-monitor-command","arguments":{"command-line":%q}}`, command))
	if err == nil && result != `""` {
		return fmt.Errorf("QEMU: %s: %s", command, result)
	}
	return err
}

func (m *monitor) exchange(request string) (string, error) {
	if _, err := m.conn.WriteString(request + "\n"); err != nil {
		return "", err
	}
	for {
		var reply struct{ Return, Error json.RawMessage }
		if err := m.replies.Decode(&reply); err != nil {
			return "", err
		}
		if reply.Error != nil {
			return "", fmt.Errorf("QEMU: %s", reply.Error)
		}
		if reply.Return != nil {
			return string(reply.Return), nil
		}
	}
}
