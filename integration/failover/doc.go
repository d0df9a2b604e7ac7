// Package failover tests and times the agent on a failover pair of real Lustre servers. It needs the build tag lustre.
package failover
