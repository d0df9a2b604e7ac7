// Package fsx tests FSx provisioning and prewarm on real Lustre. Its tests have the build tag lustre.
package fsx
