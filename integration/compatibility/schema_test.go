package compatibility

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lustre-agent/lustre-agent/integration/lab"
)

func TestValuesSchemaAcceptsWhatItDid(t *testing.T) {
	const file = "daemonset/values.schema.json"
	eachRelease(t, func(t *testing.T, release, now version) {
		reportBreaks(t, narrowings("values", decode(t, release.read(t, file)), decode(t, now.read(t, file))))
	})
}

func TestCRDsAcceptWhatTheyDid(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, now version) {
		reportBreaks(t, narrowings("CRD", crdSchemas(t, release), crdSchemas(t, now)))
	})
}

// crdSchemas returns one schema that has a property for each served version of each CRD.
func crdSchemas(t *testing.T, v version) object {
	files, err := filepath.Glob(v.path("daemonset/crds/*.yaml"))
	lab.Check(t, err)
	schemas := object{}
	for _, file := range files {
		spec := decode(t, v.read(t, "daemonset/crds/"+filepath.Base(file)))["spec"].(object)
		names := spec["names"].(object)
		for _, item := range spec["versions"].([]any) {
			version := item.(object)
			if version["served"] != true {
				continue
			}
			schema := version["schema"].(object)["openAPIV3Schema"].(object)
			// These are compared like keywords of the schema.
			maps.Copy(schema, names)
			schema["group"] = spec["group"]
			schema["scope"] = spec["scope"]
			schema["subresources"] = version["subresources"]
			schemas[fmt.Sprint(names["kind"], "/", version["name"])] = schema
		}
	}
	if len(schemas) == 0 {
		t.Fatalf("%s has no CRD in daemonset/crds", v.name)
	}
	return object{"properties": schemas}
}

// narrowings lists the ways in which a JSON schema may refuse, drop or alter what an earlier one took.
// It cannot tell whether a new pattern or rule is harmless, so it lists those too.
func narrowings(path string, was, now object) (found []string) {
	keywords := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	slices.Sort(keywords)
	for _, keyword := range slices.Compact(keywords) {
		before, after := was[keyword], now[keyword]
		switch keyword {
		case "properties", "definitions":
			found = append(found, fieldNarrowings(path, asObject(before), asObject(after))...)
		case "required", "x-kubernetes-validations":
			for _, added := range missingFrom(withoutMessages(before), withoutMessages(after)) {
				found = append(found, fmt.Sprintf("%s: %s gained %s", path, keyword, added))
			}
		case "items", "additionalProperties", "propertyNames":
			if after == false && before != false {
				found = append(found, fmt.Sprintf("%s: %s became false", path, keyword))
			} else if before != false {
				found = append(found, narrowings(path+"."+keyword, asObject(before), asObject(after))...)
			}
		default:
			if !isHarmless(keyword, before, after) {
				found = append(found, fmt.Sprintf("%s: %s changed from %s to %s", path, keyword, encode(before), encode(after)))
			}
		}
	}
	return found
}

func fieldNarrowings(path string, was, now object) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if now[name] == nil {
			found = append(found, path+"."+name+": removed")
		} else {
			found = append(found, narrowings(path+"."+name, asObject(was[name]), asObject(now[name]))...)
		}
	}
	return found
}

// isHarmless judges a keyword's value. A value is nil where the keyword is absent.
func isHarmless(keyword string, before, after any) bool {
	switch keyword {
	case "description", "title":
		return true
	case "shortNames", "categories":
		return len(missingFrom(asList(after), asList(before))) == 0
	case "type", "enum":
		return after == nil || before != nil && len(missingFrom(asList(after), asList(before))) == 0
	case "maximum", "maxLength", "maxItems", "maxProperties":
		return after == nil || before != nil && after.(float64) >= before.(float64)
	case "minimum", "minLength", "minItems", "minProperties":
		return after == nil || before != nil && after.(float64) <= before.(float64)
	case "pattern", "format", "uniqueItems":
		return after == nil || after == before
	default:
		return reflect.DeepEqual(before, after)
	}
}

// missingFrom returns the wanted items that the list lacks, as text.
func missingFrom(list, wanted []any) (missing []string) {
	for _, item := range wanted {
		if !slices.Contains(list, item) {
			missing = append(missing, fmt.Sprint(item))
		}
	}
	return missing
}

// withoutMessages reduces each validation rule in a list to its expression, since the message may change.
func withoutMessages(list any) (items []any) {
	for _, item := range asList(list) {
		if validation, ok := item.(object); ok {
			item = validation["rule"]
		}
		items = append(items, item)
	}
	return items
}

func asObject(value any) object {
	mapping, _ := value.(object)
	return mapping
}

// asList takes a single value for a list of one, as "type" does.
func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

func TestNarrowings(t *testing.T) {
	for _, tt := range []struct{ was, now, want string }{
		{`properties: {a: {}}`, `properties: {a: {description: new}, b: {type: string}}`, ``},
		{`{enum: [a], type: string, maximum: 1}`, `{enum: [a, b], type: [string, integer], maximum: 2}`, ``},
		{`{required: [a], pattern: a, minimum: 1, additionalProperties: false}`, `{}`, ``},
		{`x-kubernetes-validations: [{rule: a, message: b}]`, `x-kubernetes-validations: [{rule: a, message: c}]`, ``},
		{`properties: {a: {}}`, `properties: {b: {}}`, `x.a: removed`},
		{`items: {properties: {a: {}}}`, `{}`, `x.items.a: removed`},
		{`properties: {a: {type: string}}`, `properties: {a: {type: array}}`, `x.a: type changed from "string" to "array"`},
		{`enum: [a, b]`, `enum: [a]`, `x: enum changed from ["a","b"] to ["a"]`},
		{`{}`, `enum: [a]`, `x: enum changed from null to ["a"]`},
		{`required: [a]`, `required: [a, b]`, `x: required gained b`},
		{`maxItems: 2`, `maxItems: 1`, `x: maxItems changed from 2 to 1`},
		{`{}`, `minLength: 1`, `x: minLength changed from null to 1`},
		{`pattern: a`, `pattern: b`, `x: pattern changed from "a" to "b"`},
		{`default: a`, `{}`, `x: default changed from "a" to null`},
		{`{}`, `additionalProperties: false`, `x: additionalProperties became false`},
		{`{}`, `x-kubernetes-validations: [{rule: has(self.a)}]`, `x: x-kubernetes-validations gained has(self.a)`},
		{`shortNames: [a]`, `shortNames: [b]`, `x: shortNames changed from ["a"] to ["b"]`},
	} {
		if got := strings.Join(narrowings("x", decode(t, tt.was), decode(t, tt.now)), "\n"); got != tt.want {
			t.Errorf("from %s to %s, got %q; want %q", tt.was, tt.now, got, tt.want)
		}
	}
}

func TestChangedCRDIsFound(t *testing.T) {
	now := today(t)
	changed := version{root: t.TempDir()}
	copyChart(t, now, changed)
	replaceIn(t, changed.path("daemonset/crds/lustre-agent.io_lustrefilesystems.yaml"), " onDemand:", " lazy:")
	got := narrowings("CRD", crdSchemas(t, now), crdSchemas(t, changed))
	if want := []string{"CRD.LustreFileSystem/v1.spec.onDemand: removed"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}
