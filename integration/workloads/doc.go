// Package workloads tests pods' volumes from end to end: the chart, a real kubelet and real Lustre.
package workloads
