// Package kmod reads, checks, signs, packs and loads Linux kernel modules, above all those of a Lustre client.
//
// It runs no other program and, but for [Load] and [Unload], works on any operating system.
// It reads 64-bit little-endian modules (x86-64, arm64, ppc64le), plain or compressed with xz, zstd or gzip.
//
// The usual path is [RunningKernel] or [ReadKernel], then [OpenBundle], then [Kernel.FindClient],
// which returns a set that is predicted to load, or a [*Problem] that says why there is none.
//
// Functions that take a root treat it as "/": absolute paths and symbolic links stay inside it.
// That lets a container read its host through /proc/1/root.
package kmod
