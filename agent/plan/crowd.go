package plan

import "time"

// SmallCrowd is the most nodes that may all ask a server at once.
const SmallCrowd = 200

// The rates that a whole fleet keeps to, a second. A mount costs the servers many requests, and a probe one.
const (
	mountRate = 200
	probeRate = 1000
)

// Crowd is how many nodes want a file system and do not have it ready. They started, or lost it, together.
type Crowd int

// The longest waits, whatever a status says.
const (
	longestMountDelay = time.Minute
	longestProbeDelay = 15 * time.Second
)

// MountDelay is how long a node lets others go first, given its own random draw from 0 to 1.
func (c Crowd) MountDelay(draw float64) time.Duration {
	return c.delay(draw, mountRate, longestMountDelay)
}

// ProbeDelay is the pause before a probe of a server that is new or lost. Probes repeat, so it is the mean that keeps the rate.
func (c Crowd) ProbeDelay(draw float64) time.Duration {
	return c.delay(draw, probeRate/2, longestProbeDelay)
}

func (c Crowd) delay(draw, rate float64, longest time.Duration) time.Duration {
	if c <= SmallCrowd {
		return 0
	}
	return time.Duration(draw * float64(time.Second) * min(float64(c)/rate, longest.Seconds()))
}
