package kw

import (
	"reflect"
	"slices"
	"strings"
)

// members is one level of a JSON object, ordered by name, whose fields can be read and replaced. In Wasm a map of
// copies would cost more than encoding the object.
type members []member

type member struct {
	name  string
	value reflect.Value
}

// membersOf opens a value that encodes as a JSON object, or as null.
func membersOf(value reflect.Value) (members, error) {
	value = concrete(value)
	switch kind := value.Kind(); {
	case kind == reflect.Invalid:
		return nil, nil
	case encodesItself(value.Type()):
	case kind == reflect.Struct:
		opened := make(members, 0, 6)
		for field, inner := range setFields(value, false) {
			opened.set(field.name, inner)
		}
		return opened, nil
	case kind == reflect.Map && value.Type().Key().Kind() == reflect.String:
		return entriesOf(value), nil
	}
	var decoded map[string]any
	encoded, err := encode(addressed(value))
	if err == nil {
		err = decode(encoded, &decoded)
	}
	return entriesOf(reflect.ValueOf(decoded)), err
}

// entriesOf opens a map whose keys are strings.
func entriesOf(value reflect.Value) members {
	opened := make(members, 0, value.Len())
	for entries := value.MapRange(); entries.Next(); {
		opened = append(opened, member{entries.Key().String(), entries.Value()})
	}
	slices.SortFunc(opened, func(a, b member) int { return strings.Compare(a.name, b.name) })
	return opened
}

// concrete is the value behind any pointers and interfaces.
func concrete(value reflect.Value) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	return value
}

func (m members) find(name string) (at int, found bool) {
	return slices.BinarySearchFunc(m, name, func(m member, name string) int { return strings.Compare(m.name, name) })
}

// get gives the zero Value for a field that is absent.
func (m members) get(name string) reflect.Value {
	if at, found := m.find(name); found {
		return m[at].value
	}
	return reflect.Value{}
}

// text gives "" for a field that is absent or no string.
func (m members) text(name string) string {
	if value := concrete(m.get(name)); value.Kind() == reflect.String {
		return value.String()
	}
	return ""
}

func (m *members) set(name string, value reflect.Value) {
	if at, found := m.find(name); found {
		(*m)[at].value = value
	} else {
		*m = slices.Insert(*m, at, member{name, value})
	}
}
