package nid

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxNIDs is the most NIDs that one source may hold.
	MaxNIDs = 32

	maxFSName       = 8
	maxServersText  = MaxNIDs * (maxHostName + len("@bxi3f65535, "))
	maxSubdirectory = 1024
	maxPathElement  = 255
)

// Source is what a client mounts: the management servers, a file system, and perhaps a directory in it.
type Source struct {
	// Servers are the failover partners, each with its own NIDs.
	Servers [][]NID
	FSName  string
	// Subdirectory is relative and clean, or empty for the root.
	Subdirectory string
}

// ParseSource reads a source as fstab spells it: servers:/fsname[/subdirectory].
func ParseSource(s string) (Source, error) {
	servers, path, ok := strings.Cut(s, ":/")
	if !ok {
		return Source{}, fmt.Errorf("%.100q has no ':/' and file system name; write it like 10.0.0.1@tcp:/testfs", s)
	}
	if strings.HasPrefix(path, "/") && slices.Contains([]string{"lustre", "tcp", "nfs", "http", "https"}, strings.TrimSpace(servers)) {
		return Source{}, fmt.Errorf("%.100q is a URL; write it like 10.0.0.1@tcp:/testfs", s)
	}
	var source Source
	var err error
	if source.Servers, err = ParseServers(servers); err != nil {
		return Source{}, err
	}
	name, subdirectory, _ := strings.Cut(strings.TrimLeft(strings.TrimSpace(path), "/"), "/")
	if err := CheckFSName(name); err != nil {
		return Source{}, err
	}
	source.FSName = name
	if source.Subdirectory, err = CleanSubdirectory(subdirectory); err != nil {
		return Source{}, err
	}
	return source, nil
}

// ParseServers reads the part of a source before ":/". A ',' joins one server's NIDs and a ':' starts the next server.
func ParseServers(s string) ([][]NID, error) {
	tooMany := fmt.Errorf("more than %d NIDs; list only the management server and its failover partners", MaxNIDs)
	switch {
	case len(s) > maxServersText:
		return nil, tooMany
	case strings.TrimSpace(s) == "":
		return nil, errors.New("no server is named; give the management server's NID, like 10.0.0.1@tcp")
	case strings.Contains(s, ":/"):
		return nil, fmt.Errorf("%.100q is a whole mount source; give only the NIDs, without ':/' and what follows", s)
	}
	if err := checkPlaceholder(s); err != nil {
		return nil, err
	}
	servers := [][]NID{nil}
	for count, rest := 1, s; ; count++ {
		if count > MaxNIDs {
			return nil, tooMany
		}
		end, err := endOfNID(rest)
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(rest[:end]) == "" {
			return nil, fmt.Errorf("%.100q has a ',' or ':' with no NID beside it; remove it", s)
		}
		n, err := ParseNID(rest[:end])
		if err != nil {
			return nil, err
		}
		servers[len(servers)-1] = append(servers[len(servers)-1], n)
		if end == len(rest) {
			return servers, nil
		}
		if rest[end] == ':' {
			servers = append(servers, nil)
		}
		rest = rest[end+1:]
	}
}

// endOfNID finds the separator after the first NID. Only its '@' ends an IPv6 address.
func endOfNID(s string) (int, error) {
	start := 0
	address := s[:indexAnyOrEnd(s, "@,")]
	_, err := netip.ParseAddr(strings.TrimSpace(address))
	isIPv6 := err == nil && strings.Contains(address, ":")
	if isIPv6 || strings.Contains(address, "::") {
		if !strings.HasPrefix(s[len(address):], "@") {
			return 0, fmt.Errorf("%.100q looks like IPv6 but has no network; end each IPv6 address with one, like fd00::1@tcp", address)
		}
		start = len(address)
	}
	return start + indexAnyOrEnd(s[start:], ":,"), nil
}

func indexAnyOrEnd(s, chars string) int {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return i
	}
	return len(s)
}

var (
	fsName = regexp.MustCompile(`^[\w-]+$`)
	fsxID  = regexp.MustCompile(`^fs-[0-9a-f]{8,}$`)
)

// CheckFSName reports whether name can be a Lustre file system's name.
func CheckFSName(name string) error {
	if err := checkPlaceholder(name); err != nil {
		return err
	}
	switch {
	case name == "":
		return errors.New("the file system name is missing; give the name it was formatted with, like testfs")
	case fsxID.MatchString(name):
		return fmt.Errorf("%q is an FSx ID, not the mount name, which has %d characters at most; use the MountName that FSx shows, or fsx.fileSystemId", name, maxFSName)
	case !fsName.MatchString(name):
		return fmt.Errorf("file system name %.100q has a character that Lustre refuses; use letters, digits, '_' and '-'", name)
	case len(name) > maxFSName:
		return fmt.Errorf("file system name %.100q is too long; a name has %d characters at most, as `lfs df` shows it", name, maxFSName)
	}
	return nil
}

// CleanSubdirectory returns dir with no leading, trailing or doubled slashes.
// It refuses what could leave the file system or end the mount option that carries it.
func CleanSubdirectory(dir string) (string, error) {
	dir = strings.TrimFunc(dir, func(r rune) bool { return r == '/' || unicode.IsSpace(r) })
	switch {
	case len(dir) > maxSubdirectory:
		return "", fmt.Errorf("the subdirectory is longer than %d bytes; choose one nearer the root", maxSubdirectory)
	case !utf8.ValidString(dir) || strings.ContainsFunc(dir, isInvisible):
		return "", fmt.Errorf("subdirectory %q holds a control or invisible character; type it again", dir)
	case strings.ContainsAny(dir, `,"\`):
		return "", fmt.Errorf(`subdirectory %q holds ',', '"' or '\', which Lustre's mount options cannot carry; mount its parent or rename it`, dir)
	case strings.Contains(dir, "${") || strings.ContainsAny(dir, "<>"):
		return "", checkPlaceholder(dir)
	}
	var elements []string
	for element := range strings.SplitSeq(dir, "/") {
		switch {
		case element == "..":
			return "", fmt.Errorf("subdirectory %q holds '..'; give the path from the file system's root", dir)
		case len(element) > maxPathElement:
			return "", fmt.Errorf("the subdirectory has a name longer than %d bytes; shorten it", maxPathElement)
		case strings.TrimSpace(element) != element:
			return "", fmt.Errorf("subdirectory %q has a blank beside a '/'; remove it", dir)
		case element != "" && element != ".":
			elements = append(elements, element)
		}
	}
	return strings.Join(elements, "/"), nil
}

func isInvisible(r rune) bool { return !unicode.IsPrint(r) }

// MGSNids returns the canonical text of the servers alone.
func (s Source) MGSNids() string {
	servers := make([]string, len(s.Servers))
	for i, server := range s.Servers {
		nids := make([]string, len(server))
		for j, n := range server {
			nids[j] = n.String()
		}
		servers[i] = strings.Join(nids, ",")
	}
	return strings.Join(servers, ":")
}

// NIDs returns every server's NIDs, in order.
func (s Source) NIDs() []NID { return slices.Concat(s.Servers...) }

// String returns the canonical source. Host names stay unresolved.
func (s Source) String() string {
	text := s.MGSNids() + ":/" + s.FSName
	if s.Subdirectory != "" {
		text += "/" + s.Subdirectory
	}
	return text
}
