// Package mountopt reads Lustre's mount options and sorts them into flags and data, as mount.lustre does.
// Unlike mount.lustre it matches whole words.
package mountopt

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The kernel takes one page for the options and the source together.
const (
	maxOptions = 64
	maxLength  = 256
	maxTotal   = 1024
)

// Options is a checked list of mount options. The zero value is the empty list.
type Options struct {
	list []string
}

// Error is a refusal of one option.
type Error struct {
	// Index is the option's place in the list given to [Parse].
	Index  int
	Option string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("option %.100q: %v", e.Option, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Split cuts a comma-separated list, as in fstab or the mount table. A comma in double quotes does not cut.
func Split(s string) []string {
	quoted := false
	return strings.FieldsFunc(s, func(r rune) bool {
		if r == '"' {
			quoted = !quoted
		}
		return r == ',' && !quoted
	})
}

// Parse checks a list with one option in each item. Its error is an [*Error].
// It drops repeats, and the words that mean nothing to the kernel, such as _netdev. It never reorders.
func Parse(items []string) (Options, error) {
	var o Options
	total := 0
	for i, item := range items {
		options, err := parseItem(strings.TrimSpace(item))
		if total += len(item) + 1; err == nil && (i >= maxOptions || total > maxTotal) {
			err = fmt.Errorf("the list is longer than %d options or %d bytes; shorten it", maxOptions, maxTotal)
		}
		if err != nil {
			return Options{}, &Error{Index: i, Option: item, Err: err}
		}
		for _, option := range options {
			if o.last(setting(option)) != option {
				o.list = append(o.list, option)
			}
		}
	}
	return o, nil
}

var (
	plainOption = regexp.MustCompile(`^[\w.-]+(=[\w.:/@+-]+)?$`)
	// After a comma only a category may follow: without SELinux, Lustre would read anything else as an option.
	securityContext = regexp.MustCompile(`^[\w.:-]+(,c\d[\w.:-]*)*$`)
)

func parseItem(item string) ([]string, error) {
	name, value, _ := strings.Cut(item, "=")
	switch {
	case item == "":
		return nil, nil
	case len(item) > maxLength:
		return nil, fmt.Errorf("it is longer than %d bytes; shorten it", maxLength)
	case strings.HasSuffix(name, "context") && known[key(item)].listed:
		return parseContext(name, value)
	case len(Split(item)) > 1 || strings.HasPrefix(item, ",") || strings.HasSuffix(item, ","):
		return nil, errors.New("its comma would start another option; give each option as an item of its own")
	case refused[name] != "":
		return nil, errors.New(refused[name])
	case strings.HasPrefix(name, "x-") || strings.HasPrefix(name, "X-"):
		return nil, nil
	case strings.HasPrefix(item, "-"):
		return nil, errors.New("it is a flag of mount(8); give only what follows -o, like flock")
	case !plainOption.MatchString(item):
		return nil, errors.New("it is not a word or word=value; remove blanks, quotes and other special characters")
	}
	if implied, ok := standsFor[key(item)]; ok {
		return implied, nil
	}
	return []string{item}, nil
}

func parseContext(name, value string) ([]string, error) {
	label := value
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		label = value[1 : len(value)-1]
	}
	if !securityContext.MatchString(label) {
		return nil, errors.New(`it is not one SELinux context; write it like context="system_u:object_r:container_file_t:s0:c1,c2", and other options as items of their own`)
	}
	if strings.Contains(label, ",") {
		value = `"` + label + `"`
	}
	return []string{name + "=" + value}, nil
}

// key returns an option's key in the tables.
func key(option string) string {
	if i := strings.IndexByte(option, '='); i >= 0 {
		return option[:i+1]
	}
	return option
}

func setting(option string) string {
	if k, ok := known[key(option)]; ok {
		return k.setting
	}
	return key(option)
}

// last returns the option that decides a setting, or "".
func (o Options) last(name string) string {
	for _, option := range slices.Backward(o.list) {
		if setting(option) == name {
			return option
		}
	}
	return ""
}

func (o Options) filter(keep func(option string) bool) []string {
	kept := []string{}
	for _, option := range o.list {
		if keep(option) {
			kept = append(kept, option)
		}
	}
	return kept
}

// List returns the canonical options in their order. It is never nil.
func (o Options) List() []string { return append([]string{}, o.list...) }

// Flags returns the flags for mount(2). Like mount.lustre, it asks for strictatime unless told otherwise.
// Of noatime, relatime and strictatime the last wins.
func (o Options) Flags() uintptr {
	const atimeModes = msNoAtime | msRelAtime | msStrictAtime
	var flags uintptr
	for _, option := range o.list {
		k := known[option]
		if k.set&atimeModes != 0 {
			flags &^= atimeModes
		}
		flags = flags&^k.clear | k.set
	}
	if flags&atimeModes == 0 {
		flags |= msStrictAtime
	}
	return flags
}

// Data returns the options that the kernel takes as text: Lustre's, SELinux's and unknown ones.
func (o Options) Data() []string {
	return o.filter(func(option string) bool { return !known[option].isFlag() })
}

// Unknown returns the options that neither Lustre up to 2.17 nor Azure's client knows. Another client might.
func (o Options) Unknown() []string {
	return o.filter(func(option string) bool {
		_, ok := known[key(option)]
		return !ok
	})
}

// Overridden returns the options that a later one undoes, such as flock before localflock.
func (o Options) Overridden() []string {
	return o.filter(o.isOverridden)
}

func (o Options) isOverridden(option string) bool {
	if k := known[option]; k.setting == "atime" {
		return o.Flags()&k.set != k.set || o.Flags()&k.clear != 0
	}
	return o.last(setting(option)) != option
}

// Missing returns the options that a mount is shown to lack. inForce is both of the mount table's lists, cut by [Split].
// The kernel's defaults are not a difference, nor is an option that the table would not show.
func (o Options) Missing(inForce []string) []string {
	unquote := func(option string) string { return strings.ReplaceAll(option, `"`, "") }
	return o.filter(func(option string) bool {
		k, ok := known[key(option)]
		if !ok || o.isOverridden(option) {
			return false
		}
		present, contradicted := false, false
		for _, shown := range inForce {
			switch {
			case unquote(shown) == unquote(option):
				present = true
			case k.clear != 0:
				contradicted = contradicted || known[shown].set == k.clear
			case option != "ro" && setting(shown) == k.setting:
				contradicted = true
			}
		}
		return contradicted || (k.listed && !present)
	})
}
