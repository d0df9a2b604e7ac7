package node

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/lustre-agent/lustre-agent/agent/internal/ledger"
	"github.com/lustre-agent/lustre-agent/agent/state"
)

func TestAtTheLimitOfServerSettingsKnownOnesStillChange(t *testing.T) {
	c := configuration{ledger: ledger.Open(state.Dirs{Lasting: t.TempDir(), Run: t.TempDir()}, "boot", true), log: slog.New(slog.DiscardHandler)}
	name := func(i int) string { return fmt.Sprintf("osc.fs-OST%04x*.max_dirty_mb", i) }
	many := map[string]string{}
	for i := range maxServerSettings + 1 {
		many[name(i)] = "1"
	}
	c.takeServerSettings(many)
	c.takeServerSettings(map[string]string{name(0): "2", name(9999): "2"})
	if kept := c.ledger.Boot.Get().ServerSettings; len(kept) != maxServerSettings || kept[name(0)] != "2" {
		t.Errorf("%d settings are kept, and the first is %q; want %d, and 2", len(kept), kept[name(0)], maxServerSettings)
	}
}
