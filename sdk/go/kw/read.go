package kw

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"kubewright.dev/sdk/internal/contract"
)

// ErrNotFound is in the error of a Get whose object is absent. The subject runs again when it appears.
var ErrNotFound = errors.New("not found")

// IsNotFound tells whether an error means that an object is absent.
func IsNotFound(err error) bool { return errors.Is(err, ErrNotFound) }

// IgnoreNotFound gives nil for an error that means that an object is absent.
func IgnoreNotFound(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}

// ReadError is a read with no answer. It never means that an object is absent.
type ReadError = contract.ReadError

// The causes of a [ReadError].
const (
	Denied      = contract.Denied
	NoSuchKind  = contract.NoSuchKind
	Unavailable = contract.Unavailable
	Invalid     = contract.Invalid
)

// Get reads one object. Test its error with [IsNotFound].
func (r Resource[T]) Get(ctx *Context, key Key, options ...Option) (*T, error) {
	found, err := ctx.host.Get(r.query(append([]Option{InNamespace(key.Namespace), Named(key.Name)}, options...)))
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, fmt.Errorf("%s %s is %w", r.kind.Kind, key, ErrNotFound)
	}
	object := new(T)
	if err := decode(found, object); err != nil {
		return nil, fmt.Errorf("%s %s does not fit its Go type: %w", r.kind.Kind, key, err)
	}
	return object, nil
}

// List reads objects, ordered by namespace and name. One that does not fit T fails the whole list.
func (r Resource[T]) List(ctx *Context, options ...Option) ([]T, error) {
	found, err := ctx.host.List(r.query(options))
	if err != nil {
		return nil, err
	}
	var objects []T
	if err := decode(found, &objects); err != nil {
		return nil, fmt.Errorf("a %s does not fit its Go type: %w", r.kind.Kind, err)
	}
	return objects, nil
}

// CountValues tells how often each value of one field occurs. It is far cheaper than counting in a list.
func (r Resource[T]) CountValues(ctx *Context, field string, options ...Option) (map[string]int, error) {
	query := r.query(options)
	query.Projection = []contract.Path{parsePath(field)}
	found, err := ctx.host.CountValues(query)
	if err != nil {
		return nil, err
	}
	var counts map[string]int
	err = decode(found, &counts)
	return counts, err
}

// HoldWatch starts the watch that List would need and reads nothing, so that narrower reads share that one watch.
func (r Resource[T]) HoldWatch(ctx *Context, options ...Option) error {
	return ctx.host.HoldWatch(r.query(options))
}

func (r Resource[T]) query(options []Option) contract.Query {
	query := contract.Query{Kind: r.kind, NotesOf: r.notesOf, Projection: r.projection}
	for _, option := range options {
		option(&query)
	}
	return query
}

// Option narrows a read, or says where its answer comes from.
type Option func(*contract.Query)

// InNamespace reads one namespace, and narrows the watch to it. "" is all of them.
func InNamespace(namespace string) Option {
	return func(query *contract.Query) { query.Namespace = namespace }
}

// InNamespaces reads these namespaces, or nothing if there is none. It does not narrow the watch.
func InNamespaces(namespaces ...string) Option {
	return func(query *contract.Query) { query.Namespaces = append([]string{}, namespaces...) }
}

// Named reads objects of this name.
func Named(name string) Option { return func(query *contract.Query) { query.Name = &name } }

// MatchingLabels reads objects that have all these labels.
func MatchingLabels(set map[string]string) Option {
	terms := make([]contract.Requirement, 0, len(set))
	for key, value := range set {
		terms = append(terms, contract.Requirement{Key: key, Operator: contract.OneOf, Values: []string{value}})
	}
	sortByKey(terms)
	return func(query *contract.Query) { query.Selector = append(query.Selector, terms...) }
}

// MatchingSelector reads objects that match. metav1.LabelSelectorAsSelector makes a selector from a spec.
func MatchingSelector(selector labels.Selector) Option {
	return func(query *contract.Query) { query.Selector = append(query.Selector, requirements(selector)...) }
}

// MatchingField reads objects with this string, number or boolean in a field, such as spec.nodeName. It needs no
// index to be declared.
func MatchingField(field, value string) Option {
	test := contract.FieldTest{Path: parsePath(field), Value: value}
	return func(query *contract.Query) { query.Fields = append(query.Fields, test) }
}

// Project fetches these fields in place of the type's: spec.replicas, metadata.annotations["a.b/c"]. The name,
// namespace, UID, deletionTimestamp and finalizers always come too.
func Project(fields ...string) Option {
	return func(query *contract.Query) { query.Projection = append(parsePaths(fields), alwaysRead...) }
}

// The helpers rely on these. One that took unread finalizers for none would drop them.
var alwaysRead = parsePaths([]string{
	"metadata.namespace", "metadata.name", "metadata.uid", "metadata.deletionTimestamp", "metadata.finalizers",
})

// IgnoringOwnWrites keeps the changes that this call's writes make to the result from running the subject again. That
// saves a call, if the plan would be the same after them.
func IgnoringOwnWrites() Option {
	return func(query *contract.Query) { query.Consistency = contract.IgnoringOwnWrites }
}

// Untracked reads the cache, but a change does not run the subject again.
func Untracked() Option {
	return func(query *contract.Query) { query.Consistency = contract.Untracked }
}

// Live asks the API server, and a change does not run the subject again.
func Live() Option { return func(query *contract.Query) { query.Consistency = contract.Live } }

// AsAccount answers only if that ServiceAccount may read it.
func AsAccount(account Key) Option { return func(query *contract.Query) { query.Account = &account } }

var operators = map[selection.Operator]contract.Operator{
	selection.Equals:       contract.OneOf,
	selection.DoubleEquals: contract.OneOf,
	selection.In:           contract.OneOf,
	selection.NotEquals:    contract.NoneOf,
	selection.NotIn:        contract.NoneOf,
	selection.Exists:       contract.Exists,
	selection.DoesNotExist: contract.DoesNotExist,
}

func requirements(selector labels.Selector) []contract.Requirement {
	terms, selectable := selector.Requirements()
	if !selectable {
		// labels.Nothing, which an absent selector in a spec becomes, must not turn into "everything".
		return []contract.Requirement{{Key: "a", Operator: contract.Exists}, {Key: "a", Operator: contract.DoesNotExist}}
	}
	var converted []contract.Requirement
	for _, term := range terms {
		operator, known := operators[term.Operator()]
		if !known {
			panic(fmt.Sprintf("a label selector cannot have %q", term.String()))
		}
		converted = append(converted, contract.Requirement{Key: term.Key(), Operator: operator, Values: term.Values().List()})
	}
	sortByKey(converted)
	return converted
}

func sortByKey(terms []contract.Requirement) {
	slices.SortStableFunc(terms, func(a, b contract.Requirement) int { return strings.Compare(a.Key, b.Key) })
}
