package fsxclass

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Problems gathers every broken rule, so that one edit can mend them all.
type Problems []string

// AddIf adds a problem if a rule is broken.
func (p *Problems) AddIf(broken bool, format string, args ...any) {
	if broken {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

// Err returns nil if there is no problem.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return fmt.Errorf("%s", strings.Join(p, "; "))
}

// reader takes typed values out of the parameters. A blank value counts as absent.
type reader struct {
	Problems
	values map[string]string
	known  []string
}

func (r *reader) text(key string) string {
	r.known = append(r.known, key)
	return strings.TrimSpace(r.values[key])
}

func (r *reader) matching(key string, pattern *regexp.Regexp, want string) string {
	value := r.text(key)
	r.AddIf(value != "" && !pattern.MatchString(value), "%s is %q: write %s", key, value, want)
	return value
}

// timeOfDay adds a missing colon before the minutes. FSx's pattern lets it go, but its minimum length does not.
func (r *reader) timeOfDay(key string, pattern *regexp.Regexp, want string) string {
	value := r.matching(key, pattern, want)
	if !pattern.MatchString(value) {
		return value
	}
	minutes := len(value) - len("MM")
	return strings.TrimSuffix(value[:minutes], ":") + ":" + value[minutes:]
}

func (r *reader) choice(key, fallback string, choices []string) string {
	value := r.text(key)
	for _, c := range choices {
		if strings.EqualFold(c, value) {
			return c
		}
	}
	r.AddIf(value != "", "%s is %q: write one of %v", key, value, choices)
	return fallback
}

func (r *reader) number(key string) int32 {
	value := r.text(key)
	n, err := strconv.ParseInt(value, 10, 32)
	r.AddIf(value != "" && (err != nil || n < 0), "%s is %q: write a whole number, with no unit", key, value)
	return int32(n)
}

func (r *reader) boolean(key string) bool {
	value := r.text(key)
	b, err := strconv.ParseBool(value)
	r.AddIf(value != "" && err != nil, `%s is %q: write "true" or "false"`, key, value)
	return b
}

func (r *reader) list(key string) (items []string) {
	for item := range strings.SplitSeq(r.text(key), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (r *reader) tags(key string) map[string]string {
	tags := map[string]string{}
	for _, pair := range r.list(key) {
		name, value, found := strings.Cut(pair, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		earlier, repeated := tags[name]
		lower := strings.ToLower(name)
		r.AddIf(!found || name == "", "%s holds %q: write key=value, with commas between", key, pair)
		r.AddIf(repeated && earlier != value, "%s gives %q two values", key, name)
		r.AddIf(strings.HasPrefix(lower, "aws:") || strings.HasPrefix(lower, TagPrefix), "%s holds %q: keys that start with aws: or %s are reserved", key, name, TagPrefix)
		r.AddIf(!tagPattern.MatchString(name+value) || utf8.RuneCountInString(name) > 128 || utf8.RuneCountInString(value) > 256,
			"%s holds %q: a key has up to 128 and a value up to 256 letters, digits, blanks and _.:/=+-@", key, pair)
		tags[name] = value
	}
	r.AddIf(len(tags) > MaxExtraTags, "%s has %d tags: at most %d fit beside the controller's own", key, len(tags), MaxExtraTags)
	return tags
}

// unknownKeys refuses a key that is only miswritten: to ignore "deploymenttype" would put lasting data on scratch storage.
func (r *reader) unknownKeys() (ignored []string) {
	bare := strings.NewReplacer("_", "", "-", "", " ", "")
	for _, key := range slices.Sorted(maps.Keys(r.values)) {
		if slices.Contains(r.known, key) || strings.HasPrefix(key, "csi.storage.k8s.io/") {
			continue
		}
		meant := slices.IndexFunc(r.known, func(known string) bool {
			return strings.EqualFold(strings.TrimSuffix(known, "s"), strings.TrimSuffix(bare.Replace(key), "s"))
		})
		if meant < 0 {
			ignored = append(ignored, key)
			continue
		}
		r.AddIf(true, "%q is not a parameter: write %s", key, r.known[meant])
	}
	return ignored
}
