package modules

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/standin/synth"
)

// TestKitChoosesTheKernelToRebuildFor runs the kit's script on a system with two kernels, as the Driver Toolkit is.
func TestKitChoosesTheKernelToRebuildFor(t *testing.T) {
	const plain, realTime = "5.14.0-570.12.1.el9_6.x86_64", "5.14.0-570.12.1.el9_6.x86_64+rt"
	const toolkit = `{ "KERNEL_VERSION": "` + plain + `", "RT_KERNEL_VERSION": "` + realTime + `", "RHEL_VERSION": "9.6" }` + "\n"
	for _, tt := range []struct {
		name, releaseFile, chosen string
		// want is the kernel that rpmbuild is given. If it is empty, the script must refuse.
		want string
	}{
		{name: "the toolkit's own", releaseFile: toolkit, want: plain},
		{name: "the one that was asked for", releaseFile: toolkit, chosen: realTime, want: realTime},
		{name: "no toolkit"},
		{name: "a toolkit that names only the real-time kernel", releaseFile: `{"RT_KERNEL_VERSION": "` + realTime + `"}`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dir := t.TempDir()
			write := func(file, text string) { synth.WriteFile(t, filepath.Join(dir, file), text) }
			write("system/lib/modules/"+plain+"/modules.builtin", "")
			write("system/lib/modules/"+realTime+"/modules.builtin", "")
			if tt.releaseFile != "" {
				write("system/etc/driver-toolkit-release.json", tt.releaseFile)
			}
			if err := os.CopyFS(filepath.Join(dir, "kit"), os.DirFS("../../images/kit")); err != nil {
				t.Fatal(err)
			}
			write("kit/packages/lustre.src.rpm", "")
			write("kit/rebuild-args", "kernel=${KERNEL_FULL_VERSION}\x00")
			// TestRecipes has the real rpmbuild. Here it only shows its arguments.
			write("environment", `rpmbuild() { echo "rpmbuild $*"; mkdir "${5#* }"; }`)

			cmd := exec.CommandContext(t.Context(), "bash", "kit/rebuild.sh")
			cmd.Dir = dir
			cmd.Env = append(os.Environ(), "BASH_ENV=./environment", "ROOT=system", "KERNEL_FULL_VERSION="+tt.chosen)
			out, err := cmd.CombinedOutput()
			if tt.want == "" {
				if err == nil || !strings.Contains(string(out), "several kernels") {
					t.Errorf("got %q, %v; want a refusal to choose", out, err)
				}
			} else if err != nil || !strings.Contains(string(out), " kernel="+tt.want+" ") {
				t.Errorf("got %q, %v; want a build for %s", out, err, tt.want)
			}
		})
	}
}
