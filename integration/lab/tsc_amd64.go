package lab

import (
	"fmt"
	"sync"
	"time"
)

func readTSC() uint64

// clockParameter tells the guest's kernel the rate of its time stamp counter, which under emulation is the host's.
// On a busy host the kernel's own calibration can be several times off, and every timeout in the guest with it.
var clockParameter = sync.OnceValue(func() string {
	startTicks, start := sampleTSC()
	time.Sleep(100 * time.Millisecond)
	endTicks, end := sampleTSC()
	return fmt.Sprintf("tsc_early_khz=%.0f", float64(endTicks-startTicks)/end.Sub(start).Seconds()/1000)
})

// sampleTSC reads the counter and the time together, with no preemption between them.
func sampleTSC() (uint64, time.Time) {
	for {
		before, ticks := time.Now(), readTSC()
		if time.Since(before) < 20*time.Microsecond {
			return ticks, before
		}
	}
}
