// Package node holds the black-box tests of one node's agent: the contract that the simulated node shares with
// real Lustre, and with the build tag "lustre", all that needs real servers and clients.
package node
