// Package rollout tests what an operator does: install, upgrade, watch and remove the release, under a real kubelet.
package rollout
