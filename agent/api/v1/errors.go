package v1

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// FieldError is one thing wrong with a resource.
//
// +kubebuilder:object:generate=false
type FieldError struct {
	// Field is a path such as spec.mountOptions[1] or spec.namespaces[default].env.
	Field string
	// Err gives the cause and the fix.
	Err error
}

func (e FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

func (e FieldError) Unwrap() error { return e.Err }

// FieldErrors is the error that the Validate methods return.
//
// +kubebuilder:object:generate=false
type FieldErrors []FieldError

// Error names the first few, on one line, so that it fits a condition's message.
func (errs FieldErrors) Error() string {
	const shown = 5
	var texts []string
	for _, err := range errs[:min(len(errs), shown)] {
		texts = append(texts, err.Error())
	}
	if len(errs) > shown {
		texts = append(texts, fmt.Sprintf("%d more", len(errs)-shown))
	}
	return strings.Join(texts, ". ")
}

func (errs *FieldErrors) add(field string, err error) {
	if err != nil {
		*errs = append(*errs, FieldError{Field: field, Err: err})
	}
}

func (errs *FieldErrors) addf(field, format string, args ...any) {
	errs.add(field, fmt.Errorf(format, args...))
}

// withinLimit adds an error, and reports false, if a list or map is too long to check.
func (errs *FieldErrors) withinLimit(field string, count, limit int) bool {
	if count > limit {
		errs.addf(field, "%d entries are more than the limit of %d; remove some", count, limit)
	}
	return count <= limit
}

func (errs FieldErrors) orNil() error {
	if len(errs) == 0 {
		return nil
	}
	return errs
}

// entry returns the path of a map's entry. A key that could disturb a terminal or a log is quoted.
func entry[K ~string](field string, key K) string {
	if quoted := fmt.Sprintf("%.100q", key); quoted[1:len(quoted)-1] != string(key) {
		return field + "[" + quoted + "]"
	}
	return field + "[" + string(key) + "]"
}

func item(field string, index int) string { return fmt.Sprintf("%s[%d]", field, index) }

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// checkChoice accepts one of the choices, or nothing.
func checkChoice[T ~string](value T, choices ...T) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return fmt.Errorf("%.100q is not a known value; use %s", value, strings.Join(names, " or "))
}

func checkResourceName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is missing; give one, like scratch")
	case len(name) > MaxNameLength:
		return fmt.Errorf("the name has %d characters and must fit a node label; use %d at most", len(name), MaxNameLength)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return fmt.Errorf("%q is not a valid name; use lower-case letters, digits, '-' and '.', and start and end with a letter or digit", name)
	}
	return nil
}

func checkSelector(selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("%w; write it like {matchLabels: {pool: gpu}}", err)
	}
	return nil
}
