package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

// TestKmodScripts gives each script a system with one kernel, and two clients: for that kernel and for another.
func TestKmodScripts(t *testing.T) {
	const installed, other = "5.14.0-1.el9.x86_64", "5.14.0-2.el9.x86_64"
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/kmod",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("INSTALLED", installed)
			env.Setenv("OTHER", other)
			synth.InstallKernel(t, filepath.Join(env.WorkDir, "system"), installed)
			synth.Write(t, filepath.Join(env.WorkDir, "fitting"), synth.Client(installed, "2.15.6")...)
			synth.Write(t, filepath.Join(env.WorkDir, "other"), synth.Client(other, "2.17.0")...)
			synth.WriteFile(t, filepath.Join(env.WorkDir, "Module.symvers"), synth.Symvers(synth.KernelSymbols(other)))
			return nil
		},
	})
}
