// Package volumes tests the controllers of volumes and directories against a real API server and volume binder.
package volumes
