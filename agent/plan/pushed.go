package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	v1 "github.com/lustre-agent/lustre-agent/agent/api/v1"
	"github.com/lustre-agent/lustre-agent/agent/state"
	"github.com/lustre-agent/lustre-agent/internal/tunable"
)

// maxPushed bounds what servers can make the agent remember.
const maxPushed = 1024

var characterClass = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[[!^]?[\w-]{1,64}\]`) })

// CheckPushed refuses a server's setting as [v1.CheckTunable] would, but takes a character class for a wildcard.
func CheckPushed(name, value string) error {
	plain := characterClass().ReplaceAllStringFunc(name, func(class string) string { return strings.Repeat("?", len(class)) })
	return v1.CheckTunable(plain, value)
}

// PushedOf returns the servers' settings. A record of the first release has no order, so its settings go by name.
func PushedOf(boot state.Boot) []state.Pushed {
	if len(boot.Pushed) > 0 {
		return boot.Pushed
	}
	var pushed []state.Pushed
	for _, name := range slices.Sorted(maps.Keys(boot.ServerSettings)) {
		pushed = append(pushed, state.Pushed{Name: name, Value: boot.ServerSettings[name]})
	}
	return pushed
}

// NextSerial returns the serial that the next setting from a server will get.
func NextSerial(boot state.Boot) uint64 {
	pushed := PushedOf(boot)
	if len(pushed) == 0 {
		return 0
	}
	return pushed[len(pushed)-1].Serial + 1
}

// WithPushed returns the record with more settings from servers. A name that comes again moves to the end.
func WithPushed(boot state.Boot, received []state.Pushed) state.Boot {
	serial := NextSerial(boot)
	all := slices.Clone(PushedOf(boot))
	for _, setting := range received {
		all = slices.DeleteFunc(all, func(p state.Pushed) bool { return p.Name == setting.Name })
		if len(all) < maxPushed {
			setting.Serial = serial
			serial++
			all = append(all, setting)
		}
	}
	boot.Pushed = all
	boot.ServerSettings = map[string]string{}
	for _, p := range all {
		if v1.CheckTunable(p.Name, p.Value) == nil && tunable.Check(p.Name, p.Value) == nil {
			boot.ServerSettings[p.Name] = p.Value
		}
	}
	return boot
}
