// Package synth writes module files for tests that have no compiler and no kernel.
// They carry what a real module says about itself, and no code, so no kernel would load one.
package synth

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

// Options are the build options in the vermagic of the modules.
const Options = "SMP mod_unload modversions"

// Module describes a file to write.
type Module struct {
	Name, Version, SourceVersion, Vermagic string
	// Machine is x86-64 by default.
	Machine elf.Machine
	Depends []string
	// Info holds more entries of .modinfo, such as "softdep=pre: crc32c".
	Info           []string
	Needs, Exports map[string]uint32
	// DebugSize is the size of its debug data.
	DebugSize int
}

// KernelSymbols returns the symbols of a kernel whose interface is called abi.
func KernelSymbols(abi string) map[string]uint32 {
	return map[string]uint32{"module_layout": checksum(abi, "module_layout"), "printk": checksum("printk")}
}

func checksum(parts ...string) uint32 { return crc32.ChecksumIEEE([]byte(strings.Join(parts, " "))) }

// InTree returns one of a kernel's own modules.
func InTree(release, name string, depends ...string) Module {
	return Module{
		Name: name, Vermagic: release + " " + Options, Depends: depends, Info: []string{"intree=Y"},
		Needs: KernelSymbols(release), Exports: map[string]uint32{name + "_call": checksum(name)},
	}
}

// Client returns modules that are named like those of a Lustre client and depend on each other alike.
func Client(release, version string) []Module {
	var modules []Module
	for _, line := range []string{
		"libcfs", "lnet libcfs sunrpc", "ksocklnd lnet libcfs", "obdclass libcfs lnet", "ptlrpc obdclass lnet",
		"fld ptlrpc", "fid ptlrpc", "lmv ptlrpc fld", "osc ptlrpc", "lov ptlrpc fld", "mdc osc lov fid", "mgc ptlrpc",
		"lustre obdclass lmv lov mdc",
	} {
		words := strings.Fields(line)
		m := Module{
			Name: words[0], Version: version, SourceVersion: fmt.Sprintf("%X", checksum(words[0], version)),
			Vermagic: release + " " + Options, Depends: words[1:], Info: []string{"parmtype=credits:int", "parmtype=label:charp"},
			Needs: KernelSymbols(release), Exports: map[string]uint32{words[0] + "_call": checksum(words[0], version)},
		}
		if len(modules) < 3 { // As in Lustre, the network's modules have versions of their own.
			m.Version = "0.7.0"
		}
		for _, dependency := range m.Depends {
			if m.Needs[dependency+"_call"] = checksum(dependency, version); dependency == "sunrpc" {
				m.Needs["sunrpc_call"] = checksum("sunrpc")
			}
		}
		modules = append(modules, m)
	}
	return modules
}

// Driver returns another network driver for that [Client].
func Driver(release, version, name string) Module {
	driver := Client(release, version)[2]
	driver.Name = name
	return driver
}

// Bytes returns the module's file.
func (m Module) Bytes() []byte {
	le := binary.LittleEndian
	info := append([]string{"name=" + m.Name, "vermagic=" + m.Vermagic, "depends=" + strings.Join(m.Depends, ","),
		"version=" + m.Version, "srcversion=" + m.SourceVersion}, m.Info...)
	var versions, crcs []byte
	for _, name := range slices.Sorted(maps.Keys(m.Needs)) {
		versions = append(le.AppendUint64(versions, uint64(m.Needs[name])), name...)
		versions = append(versions, make([]byte, 56-len(name))...)
	}
	const crcSection, symbolNamesSection, sectionNamesSection = 3, 5, 6
	symbols, names := make([]byte, 24), []byte{0}
	for _, name := range slices.Sorted(maps.Keys(m.Exports)) {
		for _, prefix := range []string{"__crc_", "__ksymtab_"} {
			symbols, _ = binary.Append(symbols, le, elf.Sym64{Name: uint32(len(names)), Shndx: crcSection, Value: uint64(len(crcs))})
			names = append(names, prefix+name+"\x00"...)
		}
		crcs = le.AppendUint32(crcs, m.Exports[name])
	}

	const sectionNames = "\x00.modinfo\x00__versions\x00__kcrctab\x00.symtab\x00.strtab\x00.shstrtab\x00.debug_info\x00"
	body, headers := make([]byte, 64), []elf.Section64{{}}
	for _, s := range []struct {
		name    string
		kind    elf.SectionType
		content []byte
	}{
		{".modinfo", elf.SHT_PROGBITS, []byte(strings.Join(info, "\x00") + "\x00")},
		{"__versions", elf.SHT_PROGBITS, versions},
		{"__kcrctab", elf.SHT_PROGBITS, crcs},
		{".symtab", elf.SHT_SYMTAB, symbols},
		{".strtab", elf.SHT_STRTAB, names},
		{".shstrtab", elf.SHT_STRTAB, []byte(sectionNames)},
		{".debug_info", elf.SHT_PROGBITS, make([]byte, m.DebugSize)},
	} {
		headers = append(headers, elf.Section64{
			Name: uint32(strings.Index(sectionNames, s.name)), Type: uint32(s.kind),
			Off: uint64(len(body)), Size: uint64(len(s.content)), Link: symbolNamesSection,
		})
		body = append(body, s.content...)
	}
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(elf.EM_X86_64), Version: 1, Shoff: uint64(len(body)),
		Ehsize: 64, Shentsize: 64, Shnum: uint16(len(headers)), Shstrndx: sectionNamesSection,
	}
	if m.Machine != 0 {
		header.Machine = uint16(m.Machine)
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	out := bytes.NewBuffer(body)
	_, _ = binary.Encode(body, le, header) // Fixed-size values always encode.
	_ = binary.Write(out, le, headers)
	return out.Bytes()
}
