// Package daemonset holds the tests of the Helm chart that this directory is.
package daemonset
