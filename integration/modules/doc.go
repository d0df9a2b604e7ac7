// Package modules tests the module stage, the kmod commands and the recipes in images/ on real kernels and real packages.
package modules
