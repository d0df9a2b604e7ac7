package kmod

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// ConfigDirs returns where modprobe looks for its configuration. Of two files with one name, the first counts.
func ConfigDirs() []string {
	return []string{"/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d"}
}

// Config is how a host wants its modules loaded. The zero value is empty and ready to use.
type Config struct {
	settings    map[string]Settings
	softDepends map[string]SoftDepends
	// disabled and blacklisted say where a module is so. A blacklisted one may still be loaded as another's dependency.
	disabled, blacklisted map[string]string
	// strayWords are the words among a module's options that can name no parameter, each with where it stands.
	strayWords map[string][]string
}

// ReadConfig reads modprobe.d and the kernel's command line, as modprobe does, with two differences.
// A blacklisted module of Lustre's is forbidden even when it is asked for by name.
// An install command is never run, though one that only runs true or false forbids the module.
func ReadConfig(root string) (*Config, error) {
	files := map[string]string{}
	for _, dir := range slices.Backward(ConfigDirs()) {
		entries, err := listWithin(root, dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") {
				files[name] = path.Join(dir, name)
			}
		}
	}
	c := &Config{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text, err := readWithin(root, files[name])
		// A link to /dev/null hides the files of that name in later directories.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotRegular) {
			return nil, err
		}
		c.parse(files[name], text)
	}
	c.parseCommandLine(kernelValue(root, "proc/cmdline"))
	return c, nil
}

func (c *Config) parse(file, text string) {
	text = strings.NewReplacer("\\\r\n", "", "\\\n", "", "\r\n", "\n", "\r", "\n").Replace(decodeText(text))
	for line := range strings.Lines(text) {
		words := splitWords(line)
		if i := slices.IndexFunc(words, func(w string) bool { return strings.HasPrefix(w, "#") }); i >= 0 {
			words = words[:i]
		}
		if len(words) < 2 {
			continue
		}
		switch module, rest := canonical(words[1]), words[2:]; words[0] {
		case "options":
			for _, word := range rest {
				c.setWord(module, word, "in "+file)
			}
		case "blacklist":
			put(&c.blacklisted, module, "blacklisted in "+file)
		case "install":
			if len(rest) == 1 && (path.Base(rest[0]) == "true" || path.Base(rest[0]) == "false") {
				put(&c.disabled, module, "disabled by an install line in "+file)
			}
		case "softdep":
			soft := c.softDepends[module]
			soft.add(rest)
			put(&c.softDepends, module, soft)
		}
	}
}

// decodeText undoes what editors on Windows do to a file.
func decodeText(text string) string {
	little, big := strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff")
	if little || big {
		units := make([]uint16, len(text)/2)
		for i := range units {
			if units[i] = uint16(text[2*i]) | uint16(text[2*i+1])<<8; big {
				units[i] = units[i]>>8 | units[i]<<8
			}
		}
		text = string(utf16.Decode(units))
	}
	return strings.TrimPrefix(text, "\ufeff")
}

func (c *Config) parseCommandLine(line string) {
	for _, word := range splitWords(line) {
		key, value, _ := strings.Cut(word, "=")
		module, _, dotted := strings.Cut(key, ".")
		switch {
		case word == "--":
			return
		case key == "modprobe.blacklist" || canonical(key) == "module_blacklist":
			list := &c.blacklisted
			if key != "modprobe.blacklist" { // The kernel itself refuses these.
				list = &c.disabled
			}
			for name := range strings.SplitSeq(value, ",") {
				put(list, canonical(name), fmt.Sprintf("blacklisted by %s on the kernel's command line", key))
			}
		case dotted:
			c.setWord(module, word[len(module)+1:], "on the kernel's command line")
		}
	}
}

// splitWords splits at blanks outside double quotes, and drops the quotes, as the kernel does.
func splitWords(line string) []string {
	quoted := false
	words := strings.FieldsFunc(strings.TrimSpace(line), func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && unicode.IsSpace(r)
	})
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], `"`, "")
	}
	return words
}

func (c *Config) setWord(module, word, where string) {
	name, value, ok := strings.Cut(word, "=")
	// modprobe passes such a word on, and the kernel ignores it. Most are the rest of a value that lacks quotes.
	if !parameterName.MatchString(canonical(name)) {
		module = canonical(module)
		put(&c.strayWords, module, append(c.strayWords[module], module+"."+word+" "+where))
		return
	}
	if !ok {
		value = "1" // A bare name switches a boolean on.
	}
	c.Set(module, name, value)
}

// put makes the map if there is none yet.
func put[V any](byModule *map[string]V, module string, value V) {
	if *byModule == nil {
		*byModule = map[string]V{}
	}
	(*byModule)[module] = value
}

// whyUnwanted says where a module is disabled or blacklisted, or is empty.
func (c *Config) whyUnwanted(module string) string {
	return cmp.Or(c.disabled[module], c.blacklisted[module])
}

// Set gives a parameter a value, in place of any earlier one. Quotes around the whole value are dropped.
func (c *Config) Set(module, name, value string) {
	module = canonical(module)
	if c.settings[module] == nil {
		put(&c.settings, module, Settings{})
	}
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		value = value[1 : len(value)-1]
	}
	c.settings[module][canonical(name)] = value
}

// ReplaceSettings puts these, keyed by module, in place of all parameters.
func (c *Config) ReplaceSettings(settings map[string]Settings) {
	c.settings = nil
	c.strayWords = nil
	for module, parameters := range settings {
		for name, value := range parameters {
			c.Set(module, name, value)
		}
	}
}

// Settings returns a copy of a module's parameters.
func (c *Config) Settings(module string) Settings { return maps.Clone(c.settings[canonical(module)]) }
