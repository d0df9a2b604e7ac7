//go:build !amd64

package lab

// clockParameter leaves the calibration to the guest.
func clockParameter() string { return "" }
