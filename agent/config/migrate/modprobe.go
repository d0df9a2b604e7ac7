package migrate

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lustre-agent/lustre-agent/agent/config/internal/input"
)

var (
	modprobeCommands = []string{"options", "install", "remove", "alias", "blacklist", "softdep", "weakdep"}

	clientModules = []string{
		"libcfs", "lnet", "ksocklnd", "ko2iblnd", "kefalnd", "kkfilnd", "kgnilnd", "kptl4lnd", "kbxi3lnd",
		"obdclass", "ptlrpc", "ptlrpc_gss", "fld", "fid", "lmv", "lov", "osc", "mdc", "mgc", "lustre",
	}
	// otherModules are a server's, or the aliases under which packages keep settings for one kind of card.
	otherModules = regexp.MustCompile(`^(mds|mdt|mdd|mgs|oss|ost|ofd|osp|lod|lfsck|lquota|ldiskfs|osd_\w+|obdecho|lnet_selftest|k\w+lnd_\w+)$`)
)

func (im *importer) addModprobeLine(at place, line string) {
	fields := strings.Fields(line)
	if len(fields) < 2 {
		return
	}
	command, module := fields[0], strings.ReplaceAll(fields[1], "-", "_")
	if command == "alias" {
		module = strings.ReplaceAll(fields[len(fields)-1], "-", "_")
	}
	isClient := slices.Contains(clientModules, module)
	if !isClient && !otherModules.MatchString(module) {
		im.nameIfConcerned(at, strings.Join(withoutComment(fields), " "), "it is for a module that is not Lustre's")
		return
	}
	im.concerned++
	switch {
	case command == "install" || command == "remove":
		im.notef(at, "left out `%s %s`: the agent runs no commands; put what it sets under modules.parameters", command, fields[1])
	case command != "options":
		im.notef(at, "left out %.100q: a resource has no %s", strings.Join(fields, " "), command)
	case !isClient:
		im.notef(at, "left out the options of %s: it is not a module that a client loads", fields[1])
	default:
		words, err := splitArguments(line)
		if err != nil {
			im.failf(at, "%v", err)
			return
		}
		for _, word := range words[min(2, len(words)):] {
			im.addModuleOption(at, module, word)
		}
	}
}

// splitArguments cuts at blanks outside quotes, removes the outer quotes, and stops at a comment.
func splitArguments(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	for _, r := range line + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
		case r == '#' && word.Len() == 0:
			return words, nil
		case !unicode.IsSpace(r):
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, errors.New(`a quote is not closed; close it, or end the line with \ to go on`)
	}
	return words, nil
}

func (im *importer) addModuleOption(at place, module, word string) {
	name, value, hasValue := strings.Cut(word, "=")
	name, value = strings.ReplaceAll(name, "-", "_"), strings.Trim(value, `"`)
	switch err := input.CheckWord(value); {
	case !hasValue || name == "":
		im.failf(at, "%.100q is not name=value; remove the blanks around '=', and put a value that holds one in double quotes", word)
	case err != nil:
		im.failf(at, "%.100s: %v", name, err)
	case module == "lnet" && (name == "networks" || name == "ip2nets" || name == "routes"):
		if im.client.lnetOptions == nil {
			im.client.lnetOptions = map[string]placedValue{}
		}
		if earlier, ok := im.client.lnetOptions[name]; ok && earlier.value != value {
			im.notef(earlier.at, "left out %s=%.100s: the one at %s replaces it", name, earlier.value, at)
		}
		im.client.lnetOptions[name] = placedValue{value: value, at: at}
	case module == "lnet" && name == "config_on_load":
		im.notef(at, "left out config_on_load: the agent starts LNet itself, on the right interfaces")
	case module == "lnet" && name == "forwarding" && value == "enabled":
		im.notef(at, "left out forwarding: the agent sets up clients, not routers")
	default:
		im.setParameter(at, module, name, value)
	}
}
