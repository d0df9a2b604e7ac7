package input

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Object is a document that is meant as a Kubernetes object.
type Object struct {
	Document
	APIVersion, Kind, Name string
}

// Group returns the API group, which is empty for the core one.
func (o Object) Group() string {
	if group, _, ok := strings.Cut(o.APIVersion, "/"); ok {
		return group
	}
	return ""
}

// Findingf returns a finding about the object. Its line is the object's first.
func (o Object) Findingf(field, format string, args ...any) Finding {
	return Finding{
		File:     o.File,
		Line:     o.Root.Line,
		Resource: strings.TrimSpace(fmt.Sprintf("%.63s %.63s", o.Kind, o.Name)),
		Field:    field,
		Message:  fmt.Sprintf(format, args...),
	}
}

// Objects returns the document itself or, if it is a List, its items.
func (d Document) Objects() []Object { return d.objects("", "") }

// objects takes the type that an item has if it states none, as in a typed list from the API.
func (d Document) objects(apiVersion, kind string) []Object {
	o := Object{Document: d, APIVersion: Scalar(d.Root, "apiVersion"), Kind: Scalar(d.Root, "kind"), Name: Scalar(d.Root, "metadata", "name")}
	if o.APIVersion == "" && o.Kind == "" {
		o.APIVersion, o.Kind = apiVersion, kind
	}
	itemKind, isList := strings.CutSuffix(o.Kind, "List")
	items := Lookup(d.Root, "items")
	switch {
	case d.Root.Kind == yaml.SequenceNode && len(d.Root.Content) > 0:
		items = d.Root
	case !isList || items == nil || items.Kind != yaml.SequenceNode:
		return []Object{o}
	}
	var objects []Object
	for _, item := range Items(items) {
		objects = append(objects, Document{File: d.File, Root: item}.objects(o.APIVersion, itemKind)...)
	}
	return objects
}
