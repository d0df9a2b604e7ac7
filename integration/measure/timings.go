package measure

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Timings collects named samples from any goroutine, for experiments that take many minutes. The zero value is empty.
type Timings struct {
	mu      sync.Mutex
	samples map[string]Series
}

// Add takes a sample in, and prints it.
func (m *Timings) Add(name string, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.samples == nil {
		m.samples = map[string]Series{}
	}
	m.samples[name] = append(m.samples[name], took.Seconds())
	fmt.Printf("%s  %s: %.1f s\n", time.Now().Format(time.TimeOnly), name, took.Seconds())
}

// Print sums each name's samples up. It does not use b.Log, which cuts long output short.
func (m *Timings) Print() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.samples)) {
		fmt.Printf("%-60s %v seconds\n", name, m.samples[name])
	}
}
