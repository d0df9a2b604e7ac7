// Package tenants plays tenants, an administrator and a dying controller against each other, on two clusters that share
// their storage. Its tests need root, for the tmpfs that takes Lustre's place, and so have the build tag kernel.
package tenants
