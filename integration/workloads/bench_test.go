//go:build lustre

package workloads

import (
	"strconv"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
	"github.com/lustre-agent/lustre-agent/integration/measure"
)

// BenchmarkPodVolumes gives 100 pods of one node a subdirectory, by the plugin and by a mount.lustre each.
// The two use different file systems of one server, so that it counts their clients apart.
func BenchmarkPodVolumes(b *testing.B) {
	l := lab.New(b)
	server := l.Server(b, lab.ServerOptions{}, "bound", "stock")
	for _, name := range []string{"bound", "stock"} {
		server.Sh(b, "mount -t lustre %s /mnt; mkdir /mnt/part; umount /mnt", server.Source(name))
	}
	clients := func(name string) float64 {
		count, err := strconv.ParseFloat(server.Sh(b, "lctl get_param -n mdt.%s-MDT0000.num_exports", name), 64)
		lab.Check(b, err)
		return count
	}
	boundBefore, stockBefore := clients("bound"), clients("stock")

	node := bootPlainNode(b, l, server.Source("bound"))
	lab.Check(b, node.InstallLustreTools(lab.Context(b)))

	timed := func(args string) measure.Series {
		times, err := measure.ParseDurations(node.Sh(b, "podvolumes -subdirectory part %s 100", args))
		lab.Check(b, err)
		return times
	}
	emptyCalls, plugin := timed("time-calls"), timed("time")
	// It would watch each of the other mounts, at their expense.
	node.Sh(b, "systemctl stop agent")
	stock := timed("-source " + server.Source("stock") + " time")
	plugin.Report(b, "plugin-ms")
	stock.Report(b, "mount.lustre-ms")
	plugin.Over(stock).Report(b, "plugin/mount.lustre")
	emptyCalls.Over(stock).Report(b, "empty-call/mount.lustre")
	b.ReportMetric(clients("bound")-boundBefore, "plugin-clients")
	b.ReportMetric(clients("stock")-stockBefore, "mount.lustre-clients")
}
