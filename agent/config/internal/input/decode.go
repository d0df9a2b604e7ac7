package input

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Decoded is the outcome of [Decode].
type Decoded struct {
	Object
	Errors, Warnings Findings
	// lines has the line of each field's path.
	lines map[string]int
}

// Decode fills a Kubernetes type from an object, by its JSON names, and refuses unknown and repeated fields.
// It passes over the status, and the metadata that only a cluster writes.
//
// The libraries go by way of JSON, which loses the lines, and turns a mount name such as 01234567 or 1234e567 into a number.
func Decode[T any](object Object, into *T) *Decoded {
	d := &Decoded{Object: object, lines: map[string]int{}}
	d.value(object.Root, reflect.ValueOf(into).Elem(), "")
	return d
}

// At returns a finding on the line of a field or, if that is absent, of what should hold it.
func (d *Decoded) At(field, format string, args ...any) Finding {
	finding := d.Findingf(field, format, args...)
	for path := field; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if line, ok := d.lines[path]; ok {
			finding.Line = line
			break
		}
	}
	return finding
}

func (d *Decoded) failf(path, format string, args ...any) {
	d.Errors = append(d.Errors, d.At(path, format, args...))
}

func (d *Decoded) value(node *yaml.Node, into reflect.Value, path string) {
	if isNull(node) || len(d.Errors) > MaxFindings {
		return
	}
	if value, is := into.Addr().Interface().(*intstr.IntOrString); is {
		d.numberOrText(node, value, path)
		return
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.value(node, into.Elem(), path)
	case reflect.Struct:
		d.structure(node, into, path)
	case reflect.Map:
		d.mapping(node, into, path)
	case reflect.Slice:
		d.list(node, into, path)
	default:
		d.scalar(node, into, path)
	}
}

func (d *Decoded) numberOrText(node *yaml.Node, into *intstr.IntOrString, path string) {
	if tag := node.ShortTag(); tag == "!!int" || tag == "!!float" {
		d.scalar(node, reflect.ValueOf(&into.IntVal).Elem(), path)
		return
	}
	into.Type = intstr.String
	d.scalar(node, reflect.ValueOf(&into.StrVal).Elem(), path)
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.100q", node.Value)
	}
}

// entries calls visit for each of a mapping's keys, once.
func (d *Decoded) entries(node *yaml.Node, path string, pathOf func(key string) string, visit func(key, path string, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		d.failf(path, "%s stands where a mapping belongs; write `key: value` lines below it, with a blank after each ':'", describe(node))
		return
	}
	firstLine := map[string]int{}
	for _, pair := range Pairs(node) {
		if len(d.Errors) > MaxFindings {
			return
		}
		key := pair.Key.Value
		child := pathOf(key)
		d.lines[child] = pair.Key.Line
		line, repeated := firstLine[key]
		switch err := CheckWord(key); {
		case err != nil:
			d.failf(child, "%v", err)
		case repeated && path == "":
			d.failf(child, "it is already set on line %d; put a line with --- between two resources", line)
		case repeated:
			d.failf(child, "it is already set on line %d; keep one of the two", line)
		default:
			firstLine[key] = pair.Key.Line
			visit(key, child, pair.Value)
		}
	}
}

var usersMetadata = []string{"name", "namespace", "labels", "annotations"}

func (d *Decoded) structure(node *yaml.Node, into reflect.Value, path string) {
	fields := jsonFields(into)
	pathOf := func(key string) string { return strings.TrimPrefix(fmt.Sprintf("%s.%.100s", path, key), ".") }
	d.entries(node, path, pathOf, func(key, child string, value *yaml.Node) {
		field, known := fields[key]
		switch {
		case path == "" && key == "status":
		case !known:
			d.failf(child, "unknown field; %s", suggest(key, slices.Sorted(maps.Keys(fields))))
		case into.Type() == reflect.TypeFor[metav1.ObjectMeta]() && !slices.Contains(usersMetadata, key):
		default:
			d.value(value, field, child)
		}
	})
}

func jsonFields(structure reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range structure.NumField() {
		field := structure.Type().Field(i)
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = structure.Field(i)
		} else if field.Anonymous {
			maps.Copy(fields, jsonFields(structure.Field(i)))
		}
	}
	return fields
}

func (d *Decoded) mapping(node *yaml.Node, into reflect.Value, path string) {
	into.Set(reflect.MakeMap(into.Type()))
	pathOf := func(key string) string { return fmt.Sprintf("%s[%.100s]", path, key) }
	d.entries(node, path, pathOf, func(key, child string, value *yaml.Node) {
		element := reflect.New(into.Type().Elem()).Elem()
		if isNull(value) && element.Kind() == reflect.Struct && len(d.Warnings) < MaxFindings {
			d.Warnings = append(d.Warnings, d.At(child, "it has no value, so a cluster would drop the entry; write {}"))
		}
		d.value(value, element, child)
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), element)
	})
}

// maxItems is above the limit of every list in a resource.
const maxItems = 1024

func (d *Decoded) list(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.SequenceNode {
		d.failf(path, "%s stands where a list belongs; write it like [first, second]", describe(node))
		return
	}
	if len(node.Content) > maxItems {
		d.failf(path, "%d items are too many; remove some", len(node.Content))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range Items(node) {
		child := fmt.Sprintf("%s[%d]", path, i)
		d.lines[child] = item.Line
		d.value(item, into.Index(i), child)
	}
}

// booleans are YAML 1.1's, which kubectl reads.
var booleans = map[string]bool{
	"true": true, "yes": true, "on": true, "y": true,
	"false": false, "no": false, "off": false, "n": false,
}

// Boolean reads a value as kubectl does.
func Boolean(text string) (truth, isBoolean bool) {
	truth, isBoolean = booleans[strings.ToLower(text)]
	return truth, isBoolean
}

// A leading zero means octal to some readers of YAML and not to others.
var decimal = regexp.MustCompile(`^[-+]?(0|[1-9]\d*)$`)

func (d *Decoded) scalar(node *yaml.Node, into reflect.Value, path string) {
	if node.Kind != yaml.ScalarNode {
		d.failf(path, "%s stands where a single value belongs; write one value, in quotes if it holds ': ', '{' or '['", describe(node))
		return
	}
	if err := CheckWord(node.Value); err != nil {
		d.failf(path, "%v", err)
		return
	}
	truth, isBoolean := Boolean(node.Value)
	switch into.Kind() {
	case reflect.Bool:
		if !isBoolean {
			d.failf(path, "%s is neither true nor false; write one of the two", describe(node))
		}
		into.SetBool(truth)
	case reflect.String:
		d.text(node, into, path, isBoolean)
	default:
		digits := strings.TrimSuffix(node.Value, ".0")
		number, err := strconv.ParseInt(digits, 10, into.Type().Bits())
		if err != nil || !decimal.MatchString(digits) {
			d.failf(path, "%s is not a whole number in range; write only digits, with no unit or leading zero", describe(node))
		}
		into.SetInt(number)
	}
}

func (d *Decoded) text(node *yaml.Node, into reflect.Value, path string, isBoolean bool) {
	tag, value := node.ShortTag(), node.Value
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		value = strings.TrimRight(value, "\n")
	}
	into.SetString(value)
	switch {
	case node.Style&yaml.TaggedStyle != 0 && tag != "!!str":
		d.failf(path, "the tag %.100s is not understood; write the value itself", tag)
	case len(d.Warnings) >= MaxFindings:
	case tag == "!!int" || tag == "!!float" || node.Style == 0 && isBoolean:
		d.Warnings = append(d.Warnings, d.At(path, "%.100s is read as text here, but a cluster would refuse it; put it in quotes", value))
	}
}

// suggest names the field that a misspelt key is nearest to, or else all of them.
func suggest(key string, fields []string) string {
	const near, longest = 2, 64
	if len(key) <= longest {
		distance := func(field string) int { return editDistance(strings.ToLower(key), strings.ToLower(field)) }
		best := slices.MinFunc(fields, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
		if distance(best) <= near {
			return "did you mean " + best + "?"
		}
	}
	return "check its indentation, or use one of " + strings.Join(fields, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
