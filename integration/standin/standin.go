// Package standin builds small kernel modules that are named like a Lustre client's and depend on each other alike,
// so that tests can load real modules into a real kernel without Lustre. They do nothing.
//
// Each has the parameters credits (int), verbose (bool), label (text), fail_in (a version that fails to start)
// and panic_in (one that panics the kernel).
package standin

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

// Two versions for tests to share, since each build takes a while.
const (
	Old = "2.15.0_standin"
	New = "2.17.0_standin"
)

//go:embed standin.h
var header string

// Build returns a directory like /lib/modules/RELEASE with the modules of one version under extra/.
// The build is cached: do not write there.
func Build(release, version string) (string, error) {
	files := sources(version)
	name := fmt.Sprintf("standin-%s-%.5x", release, sha256.Sum256(fmt.Append(nil, files)))
	dir, err := lab.Cached(name, func(dir string) error {
		headers, err := lab.KernelHeaders(release)
		if err != nil {
			return err
		}
		work, extra := filepath.Join(dir, "work"), filepath.Join(dir, release, "extra")
		if err := errors.Join(os.Mkdir(work, 0o755), os.MkdirAll(extra, 0o755)); err != nil {
			return err
		}
		for file, text := range files {
			if err := os.WriteFile(filepath.Join(work, file), []byte(text), 0o644); err != nil {
				return err
			}
		}
		build := exec.Command("make", "-s", fmt.Sprint("-j", runtime.NumCPU()), "-C", headers, "M="+work, "KCFLAGS=-g0", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", build, err, out)
		}
		for _, m := range synth.Client(release, version) {
			if err := os.Rename(filepath.Join(work, m.Name+".ko"), filepath.Join(extra, m.Name+".ko")); err != nil {
				return err
			}
		}
		return os.RemoveAll(work)
	})
	return filepath.Join(dir, release), err
}

func sources(version string) map[string]string {
	files := map[string]string{
		"standin.h": header,
		"version.h": fmt.Sprintf("#define STANDIN_VERSION %q\n#define STANDIN_ABI %d\n", version, 1+crc32.ChecksumIEEE([]byte(version))%4096),
	}
	for _, m := range synth.Client("", version) {
		files["Kbuild"] += "obj-m += " + m.Name + ".o\n"
		// The version is in each file so that it counts toward the module's srcversion.
		lines := []string{`#include "standin.h"`, fmt.Sprintf("MODULE_VERSION(%q);", m.Version), fmt.Sprintf("MODULE_INFO(standin, %q);", version), "STANDIN_EXPORT(" + m.Name + ");"}
		for _, dependency := range m.Depends {
			if dependency == "sunrpc" {
				lines = append(lines, "size_t rpc_ntop(const void *, char *, size_t);", "STANDIN_USE_SYMBOL(rpc_ntop);")
			} else {
				lines = append(lines, "STANDIN_USE("+dependency+");")
			}
		}
		files[m.Name+".c"] = strings.Join(lines, "\n") + "\n"
	}
	return files
}
