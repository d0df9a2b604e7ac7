// Package mountlog picks, from the kernel's log, the lines that are about one attempt to mount.
//
// Mounts run side by side and share that log. A wrong quotation sends its reader to the wrong place,
// so a line counts only if something in it ties it to the attempt.
package mountlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lustre-agent/lustre-agent/agent/nid"
)

const maxLines = 64

var (
	// threadPattern matches "LustreError: 123:0:(file.c:1:function())". Lines for the console have no such prefix.
	threadPattern = lazily(`^\w+: (\d+):\d+:\(`)
	// namePattern matches a file system's name in that of a device, a target or a log, or in a source.
	namePattern = lazily(`([\w-]+?)-(?:client|clil[mo]v|(?:MDT|OST)[0-9a-f]{4})|@\w+:/([\w-]+)`)
	mgsPattern  = lazily(`MGC([0-9a-f.:]+@[a-z0-9]+)`)
	// wordPattern takes a NID as one word, without the "12345-" that LNet puts before it.
	wordPattern = lazily(`[\w.@]*\w`)
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Attempt is one call of mount(2).
type Attempt struct {
	Source  nid.Source
	Options []string
	// Thread made the call.
	Thread int
	// Earlier are the superblocks that were there before it, such as testfs-ffff8880.
	Earlier []string
	// IsProgram reports whether a thread is known to be a program's. The kernel's own threads work for every mount.
	IsProgram func(thread int) bool
}

// OwnLines returns the first lines that are about the attempt.
func (a Attempt) OwnLines(log []string) []string {
	var own []string
	for _, line := range log {
		if len(own) < maxLines && a.owns(line) {
			own = append(own, line)
		}
	}
	return own
}

func (a Attempt) owns(line string) bool {
	if !strings.HasPrefix(line, "Lustre") && !strings.HasPrefix(line, "LNet") && !strings.HasPrefix(line, "SELinux") {
		return false
	}
	thread := threadOf(line)
	if thread == a.Thread {
		return true
	}
	if thread != 0 && a.IsProgram(thread) {
		return false
	}
	if namesAnother(line, a.Source) || a.namesEarlierSuperblock(line) {
		return false
	}
	return len(fileSystemsIn(line)) > 0 || namesServer(line, a.Source) || a.quotesOption(line)
}

// WithoutOthers returns the lines that name no other file system, and no other MGS, than the source's.
func WithoutOthers(log []string, source nid.Source) []string {
	return slices.DeleteFunc(slices.Clone(log), func(line string) bool { return namesAnother(line, source) })
}

// threadOf returns 0 if the line does not say.
func threadOf(line string) int {
	match := threadPattern().FindStringSubmatch(line)
	if match == nil {
		return 0
	}
	thread, _ := strconv.Atoi(match[1])
	return thread
}

func fileSystemsIn(line string) []string {
	var names []string
	for _, match := range namePattern().FindAllStringSubmatch(line, -1) {
		names = append(names, match[1]+match[2])
	}
	return names
}

func namesAnother(line string, source nid.Source) bool {
	names := fileSystemsIn(line)
	if len(names) > 0 && !slices.Contains(names, source.FSName) {
		return true
	}
	// The kernel knows a server only by its address.
	if len(source.NIDs()) == 0 || slices.ContainsFunc(source.NIDs(), nid.NID.IsName) {
		return false
	}
	mgs := mgsPattern().FindStringSubmatch(line)
	return mgs != nil && !isServer(mgs[1], source)
}

func isServer(text string, source nid.Source) bool {
	return slices.ContainsFunc(source.NIDs(), func(id nid.NID) bool { return id.String() == text })
}

func namesServer(line string, source nid.Source) bool {
	mgs := mgsPattern().FindStringSubmatch(line)
	if mgs != nil {
		return isServer(mgs[1], source)
	}
	return slices.ContainsFunc(wordPattern().FindAllString(line, -1), func(word string) bool { return isServer(word, source) })
}

func (a Attempt) namesEarlierSuperblock(line string) bool {
	return slices.ContainsFunc(a.Earlier, func(superblock string) bool {
		id := superblock[strings.LastIndex(superblock, "-")+1:]
		return strings.Contains(line, "-"+id)
	})
}

// quotesOption finds an option's name after a quotation mark, or its value in parentheses, as SELinux gives it.
func (a Attempt) quotesOption(line string) bool {
	return slices.ContainsFunc(a.Options, func(option string) bool {
		name, value, _ := strings.Cut(option, "=")
		quotations := []string{"'" + name + "'", "'" + name + ",", "'" + option + "'", "'" + option + ","}
		if value != "" {
			quotations = append(quotations, "("+strings.Trim(value, `"`)+")")
		}
		return slices.ContainsFunc(quotations, func(quotation string) bool { return strings.Contains(line, quotation) })
	})
}
