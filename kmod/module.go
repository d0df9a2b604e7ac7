package kmod

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Module is what a module file says about itself.
type Module struct {
	// Path is the file, as this process sees it. It is empty after [Parse].
	Path string `json:"path"`
	// Name is spelt as the kernel spells it, with underscores for dashes.
	Name    string `json:"name"`
	Version string `json:"version"`
	// SourceVersion is a checksum of the module's sources. Modules with a Version have one.
	SourceVersion string `json:"srcversion"`
	// BuildID is the linker's checksum of its code, in hexadecimal. Stripping and signing leave it as it is. It may be empty.
	BuildID string `json:"buildID,omitempty"`
	// Vermagic is the kernel release that the module was built for, then that kernel's options.
	Vermagic string `json:"vermagic"`
	// Arch is spelt as GOARCH is.
	Arch string `json:"arch"`
	// Depends are the modules whose symbols it uses.
	Depends []string `json:"depends"`
	// SoftDepends are modules or aliases that it would like loaded before it and after it.
	SoftDepends SoftDepends `json:"softDepends,omitzero"`
	Description string      `json:"description"`
	License     string      `json:"license"`
	// InTree means that it was built as a part of the kernel.
	InTree     bool        `json:"inTree"`
	Parameters []Parameter `json:"parameters"`
	// Compression is "xz", "zstd", "gzip" or empty.
	Compression string `json:"compression,omitempty"`
	Signed      bool   `json:"signed"`
	// Signature is nil if the module is not signed.
	Signature *Signature `json:"signature,omitempty"`

	// Needs is nil for a module built without symbol versions.
	Needs   Symbols `json:"-"`
	Exports Symbols `json:"-"`
	// DebugSize is how many of its bytes, decompressed, only a debugger needs.
	DebugSize int64 `json:"-"`

	// namespaces are those of symbols that it imports.
	namespaces []string
}

// SoftDepends lists optional modules.
type SoftDepends struct {
	Pre  []string `json:"pre,omitempty"`
	Post []string `json:"post,omitempty"`
}

// Parameter is a setting that a module takes when it is loaded.
type Parameter struct {
	Name string `json:"name"`
	// Type is the kernel's word, such as "int" or "charp". It is empty if the module parses the value itself.
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
}

// Kernel returns the release of the kernel that the module was built for.
func (m *Module) Kernel() string {
	release, _, _ := strings.Cut(m.Vermagic, " ")
	return release
}

// Open reads the module at path. If the content is at fault, the error is a [*Problem].
func Open(path string) (*Module, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := newImage(f, size)
	if err != nil {
		return nil, damaged(path, err)
	}
	m, err := parse(content)
	if err != nil {
		return nil, damaged(path, err)
	}
	m.Path = path
	if m.Name == "" { // Before Linux 4.13.
		m.Name = NameOf(path)
	}
	return m, nil
}

// Parse reads a module from the content of its file.
func Parse(data []byte) (*Module, error) {
	content, err := newImage(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	return parse(content)
}

// maxInfoSize bounds .modinfo. A driver with thousands of aliases has some 100 KiB.
const maxInfoSize = 2 << 20

func parse(content image) (*Module, error) {
	signature, unsigned, err := splitSignature(content)
	if err != nil {
		return nil, err
	}
	o, err := readObject(unsigned)
	if err != nil {
		return nil, err
	}
	info, err := o.named(".modinfo")
	if err != nil {
		return nil, err
	}
	if len(info) > maxInfoSize {
		return nil, fmt.Errorf("its .modinfo is larger than the limit of %d MiB", maxInfoSize>>20)
	}
	m := &Module{Arch: o.arch(), Compression: content.compression, Signed: signature != nil, Signature: signature, Depends: []string{}}
	note, err := o.named(buildIDSection)
	if err != nil {
		return nil, err
	}
	m.BuildID = parseBuildID(note)
	m.DebugSize = o.debugSize()
	if m.Needs, err = o.needs(); err != nil {
		return nil, err
	}
	var parameters []string
	if m.Exports, parameters, err = o.definitions(); err != nil {
		return nil, err
	}
	m.readInfo(string(info), parameters)
	if m.Vermagic == "" {
		return nil, errors.New("not a kernel module: no vermagic")
	}
	return m, nil
}

// readInfo parses .modinfo. The defined parameters are all that the module takes, described there or not.
func (m *Module) readInfo(info string, defined []string) {
	parameters := map[string]Parameter{}
	for _, name := range defined {
		parameters[name] = Parameter{Name: name}
	}
	single := map[string]*string{
		"name": &m.Name, "version": &m.Version, "srcversion": &m.SourceVersion,
		"vermagic": &m.Vermagic, "description": &m.Description, "license": &m.License,
	}
	for entry := range strings.SplitSeq(info, "\x00") {
		key, value, _ := strings.Cut(entry, "=")
		switch key {
		case "depends":
			for name := range strings.SplitSeq(value, ",") {
				if name != "" {
					m.Depends = append(m.Depends, canonical(name))
				}
			}
		case "softdep":
			m.SoftDepends.add(strings.Fields(value))
		case "import_ns":
			m.namespaces = append(m.namespaces, strings.Clone(value))
		case "intree":
			m.InTree = value == "Y"
		case "parm", "parmtype":
			name, text, _ := strings.Cut(value, ":")
			p := parameters[name]
			if p.Name = name; key == "parm" {
				p.Description = text
			} else {
				p.Type = text
			}
			parameters[name] = p
		default:
			if field := single[key]; field != nil && *field == "" {
				*field = strings.Clone(strings.TrimSpace(value))
			}
		}
	}
	m.Parameters = make([]Parameter, 0, len(parameters))
	for _, p := range parameters {
		m.Parameters = append(m.Parameters, p)
	}
	slices.SortFunc(m.Parameters, func(a, b Parameter) int { return strings.Compare(a.Name, b.Name) })
}

// add reads the words of "pre: a b post: c".
func (s *SoftDepends) add(words []string) {
	var list *[]string
	for _, word := range words {
		switch {
		case word == "pre:":
			list = &s.Pre
		case word == "post:":
			list = &s.Post
		case list != nil:
			*list = append(*list, canonical(word))
		}
	}
}

// canonical spells a module's or a parameter's name as the kernel compares it.
func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// NameOf returns the name of the module that a file holds by convention.
func NameOf(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return canonical(name)
}

// IsModuleFile reports whether path is named as a module is, compressed or not.
func IsModuleFile(path string) bool {
	for _, suffix := range []string{".ko", ".ko.xz", ".ko.zst", ".ko.gz"} {
		if strings.HasSuffix(path, suffix) {
			return true
		}
	}
	return false
}
