// Package fleet tests the agent's reporting, the controller's fleet part and the fleet command together,
// against a real kube-apiserver. The nodes' snapshots are scripted or simulated, and no kernel is involved.
package fleet
