package kmod

import (
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// Sizes from the ELF64 specification.
const (
	elfHeaderSize  = 64
	elfSectionSize = 64
	elfSymbolSize  = 24
)

// Limits on what is read, far above the largest real modules.
const (
	maxTableSize = 32 << 20
	maxNameSize  = 1024
)

var le = binary.LittleEndian

// object is the section table of a module.
//
// debug/elf is not used for this: it is not hardened against damaged input, and inflates sections without a limit.
type object struct {
	image    image
	machine  elf.Machine
	sections []section
	// cached counts the bytes of section content that are kept.
	cached uint64
}

type section struct {
	name         string
	kind         elf.SectionType
	offset, size uint64
	link         uint32
	content      []byte
}

// readObject makes the checks that the kernel makes before it trusts a module's section table.
func readObject(m image) (*object, error) {
	header, err := m.bytes(0, uint64(min(m.size, elfHeaderSize)))
	switch {
	case err != nil:
		return nil, err
	case m.size == 0:
		return nil, errors.New("the file is empty")
	case !strings.HasPrefix(string(header), elf.ELFMAG):
		return nil, errors.New("not a kernel module: no ELF header")
	case len(header) < elfHeaderSize:
		return nil, m.cutShort()
	case elf.Class(header[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(header[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return nil, errors.New("not a 64-bit little-endian module")
	case elf.Type(le.Uint16(header[16:])) != elf.ET_REL:
		return nil, errors.New("not a kernel module: not a relocatable object")
	}
	count, namesAt := int(le.Uint16(header[60:])), int(le.Uint16(header[62:]))
	if le.Uint16(header[58:]) != elfSectionSize || namesAt == 0 || namesAt >= count {
		return nil, errors.New("bad ELF section table")
	}
	table, err := m.bytes(le.Uint64(header[40:]), uint64(count)*elfSectionSize)
	if err != nil {
		return nil, err
	}
	o := &object{image: m, machine: elf.Machine(le.Uint16(header[18:])), sections: make([]section, count)}
	for i := range o.sections {
		raw := table[i*elfSectionSize:]
		s := section{kind: elf.SectionType(le.Uint32(raw[4:])), offset: le.Uint64(raw[24:]), size: le.Uint64(raw[32:]), link: le.Uint32(raw[40:])}
		if s.kind == elf.SHT_NULL || s.kind == elf.SHT_NOBITS {
			s.offset, s.size = 0, 0
		}
		if s.offset > uint64(m.size) || s.size > uint64(m.size)-s.offset {
			return nil, m.cutShort()
		}
		o.sections[i] = s
	}
	names, err := o.read(o.sections[namesAt])
	if err != nil {
		return nil, err
	}
	text := string(names)
	for i := range o.sections {
		o.sections[i].name = stringAt(text, le.Uint32(table[i*elfSectionSize:]))
	}
	return o, nil
}

func (o *object) read(s section) ([]byte, error) {
	if s.size > maxTableSize {
		return nil, fmt.Errorf("section %q is larger than the limit of %d MiB", s.name, maxTableSize>>20)
	}
	return o.image.bytes(s.offset, s.size)
}

// named returns the content of a section, or nil if there is none of that name.
func (o *object) named(name string) ([]byte, error) {
	for _, s := range o.sections {
		if s.name == name {
			return o.read(s)
		}
	}
	return nil, nil
}

// buildIDSection is in a module's file and, once it is loaded, in sysfs.
const buildIDSection = ".note.gnu.build-id"

// parseBuildID reads an ELF note: the sizes of its name and its content, its type, the name "GNU", and the content.
func parseBuildID(note []byte) string {
	const headerSize, maxSize = 16, 64
	if len(note) < headerSize || string(note[12:headerSize]) != "GNU\x00" {
		return ""
	}
	id := note[headerSize:]
	return hex.EncodeToString(id[:min(uint32(len(id)), le.Uint32(note[4:]), maxSize)])
}

func (o *object) debugSize() (size int64) {
	for _, s := range o.sections {
		// The relocations of a debug section have its name after a prefix.
		if strings.Contains(s.name, ".debug_") {
			size += int64(s.size)
		}
	}
	return size
}

func (o *object) arch() string {
	switch o.machine {
	case elf.EM_X86_64:
		return "amd64"
	case elf.EM_AARCH64:
		return "arm64"
	case elf.EM_PPC64:
		return "ppc64le"
	case elf.EM_RISCV:
		return "riscv64"
	}
	return o.machine.String()
}

// stringAt returns the NUL-terminated string at offset in a string table.
func stringAt(table string, offset uint32) string {
	if uint64(offset) >= uint64(len(table)) {
		return ""
	}
	rest := table[offset:]
	name, _, _ := strings.Cut(rest[:min(len(rest), maxNameSize)], "\x00")
	return name
}
