//go:build kernel

package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestGuest(t *testing.T) {
	l := New(t)
	g := l.Guest(t, GuestOptions{Name: "one", CommandLine: "lab.marker=1"})
	want := func(t *testing.T, script, want string) {
		t.Helper()
		if got := g.Sh(t, script); got != want {
			t.Errorf("%s printed %q; want %q", script, got, want)
		}
	}

	t.Run("systemd runs on the chosen kernel", func(t *testing.T) {
		want(t, "systemctl is-system-running --wait; uname -nr; grep -o lab.marker=1 /proc/cmdline", "running\none "+g.Kernel+"\nlab.marker=1")
	})
	t.Run("a script's input, outputs and status are kept apart", func(t *testing.T) {
		input := strings.Repeat("0123456789", 30000)
		got, err := g.Exec(Context(t), "cat; echo bad >&2; sleep 600 & exit 3", []byte(input))
		if err != nil || got != (Result{input, "bad\n", 3}) {
			t.Errorf("got %d bytes, %q, status %d, %v", len(got.Stdout), got.Stderr, got.ExitCode, err)
		}
	})
	t.Run("a cancelled script is killed", func(t *testing.T) {
		ctx, cancel := context.WithCancel(Context(t))
		go func() { _, _ = g.Run(ctx, "sleep 777") }()
		g.Await(t, "pgrep -fx 'sleep 777'")
		cancel()
		g.Await(t, "if pgrep -fx 'sleep 777'; then false; fi")
	})
	t.Run("files are shared both ways", func(t *testing.T) {
		Check(t, os.WriteFile(filepath.Join(l.Dir(), "in"), []byte("hello"), 0o644))
		g.Sh(t, "tr a-z A-Z </lab/in >/lab/out")
		if got, err := os.ReadFile(filepath.Join(l.Dir(), "out")); string(got) != "HELLO" {
			t.Errorf("got %q, %v; want HELLO", got, err)
		}
	})
	t.Run("names resolve", func(t *testing.T) {
		stop, err := l.ServeDNS(map[string]netip.Addr{"mgs.lab.test": HostAddr(3)})
		Check(t, err)
		defer stop()
		want(t, "getent hosts mgs.lab.test | cut -d' ' -f1", HostAddr(3).String())
	})
	t.Run("faults", func(t *testing.T) {
		g.Sh(t, "busybox httpd -p 80 -h /lab")
		dial := func(limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			conn, err := l.DialContext(ctx, "tcp", g.Addr().String()+":80")
			if err == nil {
				conn.Close()
			}
			return err
		}
		for _, kind := range []FaultKind{Blackhole, DropRequests, DropReplies, Refuse} {
			Check(t, dial(Patience))
			heal := l.Fault(t, Fault{Kind: kind, Server: g.Addr(), Port: 80})
			if err := dial(time.Second); err == nil || errors.Is(err, syscall.ECONNREFUSED) != (kind == Refuse) {
				t.Errorf("under %s a connection gave %v", kind, err)
			}
			heal()
		}
	})
	t.Run("a NIC can come late and lose its carrier", func(t *testing.T) {
		name, err := g.AddNIC(Context(t), NIC{Network: 1})
		Check(t, err)
		g.Sh(t, "busybox ping -c1 -W60 -I %s %s", name, HostAddr(1))
		Check(t, g.SetCarrier(1, false))
		g.Await(t, "grep -x 0 /sys/class/net/%s/carrier", name)
	})
	t.Run("a reboot keeps the disk", func(t *testing.T) {
		before := g.Sh(t, "echo kept >/root/file; cat /proc/sys/kernel/random/boot_id")
		Check(t, g.Reboot(Context(t)))
		want(t, "cat /root/file", "kept")
		if g.Sh(t, "cat /proc/sys/kernel/random/boot_id") == before {
			t.Error("the boot ID did not change")
		}
	})
}

func TestKilledLabLeavesNothing(t *testing.T) {
	if os.Getenv("LAB_TEST_VICTIM") != "" {
		l := New(t)
		program := l.Command("sleep", "600")
		Check(t, program.Start())
		Eventually(t, func(context.Context) error {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", program.Process.Pid)); string(name) != "sleep\n" {
				return errors.New("the program has not entered the lab")
			}
			return nil
		})
		fmt.Println(l.dir, l.Namespace(), fmt.Sprint("/proc/", program.Process.Pid, "/ns/net"))
		time.Sleep(Patience)
	}
	victim := exec.Command(os.Args[0], "-test.run=^TestKilledLabLeavesNothing$")
	victim.Env = append(os.Environ(), "LAB_TEST_VICTIM=1")
	out, err := victim.StdoutPipe()
	Check(t, err)
	Check(t, victim.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	Check(t, err)
	for _, path := range strings.Fields(line) {
		_, err := os.Stat(path)
		Check(t, err)
	}
	Check(t, victim.Process.Kill())
	_ = victim.Wait()
	Eventually(t, func(context.Context) error {
		for _, path := range strings.Fields(line) {
			if _, err := os.Stat(path); err == nil {
				return fmt.Errorf("%s is still there", path)
			}
		}
		return nil
	})
}
