package kw

import (
	"encoding/json"
	"errors"
	"iter"
	"reflect"
	"strconv"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// decode reads JSON as the API server does: names are case-sensitive, and whole numbers stay whole.
func decode(data []byte, into any) error { return kubejson.Unmarshal(data, into) }

// YAML is one manifest as text, such as an embedded CRD from controller-gen.
type YAML string

// MarshalJSON converts it.
func (y YAML) MarshalJSON() ([]byte, error) { return yaml.YAMLToJSON([]byte(y)) }

// encode is json.Marshal without the fields that the value's author left unset. encoding/json writes `targetPort: 0`,
// `strategy: {}` and `selector: null` for those, and an apply would own them.
func encode(value any) ([]byte, error) { return new(encoder).run(value) }

// encodeOutline is encode with every struct kept. Emptying a struct then removes only the fields that the type knows.
func encodeOutline(value any) ([]byte, error) { return (&encoder{keepStructs: true}).run(value) }

type encoder struct {
	keepStructs bool
	out         []byte
	err         error
}

func (e *encoder) run(value any) ([]byte, error) {
	e.out = make([]byte, 0, 512)
	e.value(reflect.ValueOf(value))
	return e.out, e.err
}

func (e *encoder) value(value reflect.Value) {
	kind := value.Kind()
	switch {
	case kind == reflect.Invalid:
		e.out = append(e.out, "null"...)
	case kind == reflect.Pointer || kind == reflect.Interface:
		e.value(value.Elem())
	case value.Type() == reflect.TypeFor[members]():
		e.members(value.Interface().(members))
	case encodesItself(value.Type()):
		e.standard(value)
	case kind == reflect.Struct:
		e.out = append(e.out, '{')
		for field, inner := range setFields(value, e.keepStructs) {
			e.key(field.name)
			if field.quoted {
				inner = e.quote(inner)
			}
			e.value(inner)
		}
		e.out = append(e.out, '}')
	case kind == reflect.Map && !value.IsNil() && value.Type().Key().Kind() == reflect.String:
		e.members(entriesOf(value))
	case kind == reflect.Slice && !value.IsNil() && value.Type().Elem().Kind() != reflect.Uint8:
		e.out = append(e.out, '[')
		for i := range value.Len() {
			if i > 0 {
				e.out = append(e.out, ',')
			}
			e.value(value.Index(i))
		}
		e.out = append(e.out, ']')
	case kind == reflect.String && value.Type() != reflect.TypeFor[json.Number]():
		e.text(value.String())
	case kind == reflect.Bool:
		e.out = strconv.AppendBool(e.out, value.Bool())
	case value.CanInt():
		e.out = strconv.AppendInt(e.out, value.Int(), 10)
	default:
		e.standard(value)
	}
}

func (e *encoder) members(object members) {
	e.out = append(e.out, '{')
	for _, member := range object {
		e.key(member.name)
		e.value(member.value)
	}
	e.out = append(e.out, '}')
}

func (e *encoder) key(name string) {
	if e.out[len(e.out)-1] != '{' {
		e.out = append(e.out, ',')
	}
	e.text(name)
	e.out = append(e.out, ':')
}

// text copies a string that needs no escapes, as nearly all in a manifest do not.
func (e *encoder) text(text string) {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			e.standard(reflect.ValueOf(text))
			return
		}
	}
	e.out = append(append(append(e.out, '"'), text...), '"')
}

func (e *encoder) standard(value reflect.Value) {
	encoded, err := json.Marshal(addressed(value))
	e.out, e.err = append(e.out, encoded...), errors.Join(e.err, err)
}

// quote gives the string that stands for a field with the option "string".
func (e *encoder) quote(value reflect.Value) reflect.Value {
	encoded, err := json.Marshal(addressed(value))
	e.err = errors.Join(e.err, err)
	return reflect.ValueOf(string(encoded))
}

// addressed gives a pointer if it can, which has more methods and needs no copy.
func addressed(value reflect.Value) any {
	if value.CanAddr() {
		value = value.Addr()
	}
	return value.Interface()
}

func setFields(value reflect.Value, keepStructs bool) iter.Seq2[*field, reflect.Value] {
	return func(yield func(*field, reflect.Value) bool) {
		fields := fieldsOf(value.Type())
		for i := range fields {
			field := &fields[i]
			inner, err := value.FieldByIndexErr(field.Index)
			if err != nil {
				continue // It is in an embedded pointer that is nil.
			}
			kept := keepStructs && inner.Kind() == reflect.Struct && !encodesItself(inner.Type())
			if (kept || !field.isUnset(inner)) && !yield(field, inner) {
				return
			}
		}
	}
}

func (f *field) isUnset(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		return value.IsNil()
	case reflect.Slice, reflect.Map:
		return value.IsNil() || f.omitEmpty && value.Len() == 0
	}
	return (f.omitEmpty || f.omitZero) && value.IsZero()
}
