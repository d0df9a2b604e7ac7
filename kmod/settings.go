package kmod

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Settings maps a module's parameters to their values, unquoted.
type Settings map[string]string

// String spells the settings as the kernel reads them.
func (s Settings) String() string {
	words := make([]string, 0, len(s))
	for _, name := range slices.Sorted(maps.Keys(s)) {
		words = append(words, name+`="`+s[name]+`"`)
	}
	return strings.Join(words, " ")
}

// maxValueSize is the kernel's limit on a string parameter.
const maxValueSize = 1024

var parameterName = regexp.MustCompile(`^[A-Za-z0-9_.]+$`)

// validate refuses what would set another parameter too: the kernel has no way to escape a quote.
func (s Settings) validate(module string) *Problem {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		switch value := s[name]; {
		case !parameterName.MatchString(name):
			return rejected(module, name, value, "a name of letters, digits and underscores")
		case strings.ContainsFunc(value, func(r rune) bool { return r == '"' || unicode.IsControl(r) && r != '\t' && r != '\n' }):
			return rejected(module, name, value, "a value without quotes or control characters")
		case len(value) > maxValueSize:
			return rejected(module, name, value[:20]+"...", fmt.Sprintf("a value of at most %d bytes", maxValueSize))
		}
	}
	return nil
}

func rejected(module, name, value, want string) *Problem {
	return &Problem{
		Reason: ParameterRejected, Module: module,
		Message: fmt.Sprintf("%s does not take %s=%q", module, name, value), Fix: "give it " + want,
	}
}

// checkSettings returns the first value that the kernel would refuse, and the names that it would silently ignore.
func (s *Step) checkSettings() (unknown []string, problem *Problem) {
	if p := s.Settings.validate(s.Name); p != nil {
		return nil, p
	}
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		i := slices.IndexFunc(s.Parameters, func(p Parameter) bool { return canonical(p.Name) == name })
		if i >= 0 {
			if want := misfit(s.Parameters[i].Type, s.Settings[name]); want != "" {
				return nil, rejected(s.Name, name, s.Settings[name], want)
			}
		} else if name != "dyndbg" && name != "async_probe" { // The kernel takes these for every module.
			unknown = append(unknown, s.Name+"."+name)
		}
	}
	return unknown, nil
}

var integerTypes = map[string]struct {
	signed bool
	bits   int
}{
	"byte": {false, 8}, "short": {true, 16}, "ushort": {false, 16}, "int": {true, 32}, "uint": {false, 32},
	"hexint": {false, 32}, "long": {true, 64}, "ulong": {false, 64}, "ullong": {false, 64},
}

// kernelInteger is what kstrtol reads with base 0. Go would also take "1_000" and "0b1".
var kernelInteger = regexp.MustCompile(`^[-+]?(0[xX][0-9a-fA-F]+|0[0-7]*|[1-9][0-9]*)$`)

// misfit says what a parameter of the given type takes, if value is not that.
func misfit(kind, value string) string {
	if element, ok := strings.CutPrefix(kind, "array of "); ok {
		for item := range strings.SplitSeq(value, ",") {
			if want := misfit(element, item); want != "" {
				return "a list, each item " + want
			}
		}
		return ""
	}
	if kind == "bool" || kind == "invbool" || kind == "bint" {
		if _, ok := parseBool(value); !ok {
			return "1 or 0"
		}
		return ""
	}
	integer, ok := integerTypes[kind]
	if !ok {
		return ""
	}
	value = strings.TrimSuffix(value, "\n")
	if integer.signed {
		if _, err := strconv.ParseInt(value, 0, integer.bits); err != nil || !kernelInteger.MatchString(value) {
			return fmt.Sprintf("a whole number from %d to %d", int64(-1)<<(integer.bits-1), ^uint64(0)>>(65-integer.bits))
		}
	} else if _, err := strconv.ParseUint(strings.TrimPrefix(value, "+"), 0, integer.bits); err != nil || !kernelInteger.MatchString(value) {
		return fmt.Sprintf("a whole number from 0 to %d", ^uint64(0)>>(64-integer.bits))
	}
	return ""
}

// parseBool is kstrtobool, which looks at no more than two letters.
func parseBool(value string) (truth, ok bool) {
	switch value = strings.ToLower(value); {
	case value == "":
		return false, false
	case strings.ContainsAny(value[:1], "yt1") || strings.HasPrefix(value, "on"):
		return true, true
	}
	return false, strings.ContainsAny(value[:1], "nf0") || strings.HasPrefix(value, "of")
}

// SameValue reports whether a parameter that was given as given would be shown by sysfs as shown.
func SameValue(given, shown string) bool {
	if truth, ok := parseBool(given); ok && (shown == "Y" || shown == "N") {
		return truth == (shown == "Y")
	}
	a, errA := strconv.ParseInt(given, 0, 64)
	b, errB := strconv.ParseInt(shown, 0, 64)
	return strings.TrimSpace(given) == shown || errA == nil && errB == nil && a == b
}
