//go:build lustre

package node

import "testing"

func TestContractOnLustre(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		c := newClient(t, version)
		checkContract(t, world{
			node: c.guest, server: firstAddr.String(), otherServer: secondAddr.String(),
			mount: func(t *testing.T, name string) string { return c.in(t).mountLine(name) },
			hold: func(t *testing.T, name string) func() {
				_, release := c.in(t).hold(name)
				return release
			},
			inventory: func(t *testing.T) string { return c.in(t).inventory() },
		})
	})
}
