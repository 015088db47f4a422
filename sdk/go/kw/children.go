package kw

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"kubewright.dev/sdk/internal/contract"
)

// Owner is an object that controls others. The garbage collector deletes them with it.
type Owner struct {
	reference metav1.OwnerReference
	namespace string
	labels    map[string]string
}

// Owner makes an owner of an object that this call read.
func (r Resource[T]) Owner(object metav1.Object) Owner {
	// No blockOwnerDeletion: where owner references are enforced, it needs the right to update the owner's finalizers.
	reference := metav1.OwnerReference{APIVersion: r.kind.APIVersion, Kind: r.kind.Kind, Controller: new(true)}
	reference.Name, reference.UID = object.GetName(), object.GetUID()
	return Owner{reference, object.GetNamespace(), map[string]string{}}
}

// Labelled puts a label on every child, and looks only at objects that have it. The host then need not watch all
// objects of the kind, and a permission can be narrowed to the label.
func (o Owner) Labelled(key, value string) Owner {
	o.labels = maps.Clone(o.labels)
	o.labels[key] = value
	return o
}

// Child is the metadata of an object that the owner controls: in its namespace, with its reference and its labels.
func (o Owner) Child(name string) metav1.ObjectMeta {
	references := []metav1.OwnerReference{o.reference}
	return metav1.ObjectMeta{Namespace: o.namespace, Name: name, Labels: maps.Clone(o.labels), OwnerReferences: references}
}

type child struct {
	Metadata struct {
		Namespace       string       `json:"namespace"`
		Name            string       `json:"name"`
		OwnerReferences []childOwner `json:"ownerReferences"`
	} `json:"metadata"`
}

type childOwner struct {
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller"`
}

var childProjection = projectionOf(reflect.TypeFor[child]())

// SetChildren makes these the owner's objects of this kind. It plans a forced apply of each, with the owner's
// namespace, reference and labels, and then deletes the owner's others. It returns the applies. An object that has a
// wanted name and no controller is adopted; the API server refuses one that has another controller.
func (r Resource[T]) SetChildren(ctx *Context, owner Owner, wanted ...*T) ([]*Write, error) {
	uid := owner.reference.UID
	if uid == "" {
		return nil, fmt.Errorf("the owner %s was not read with its metadata.uid", owner.reference.Name)
	}
	existing, err := Resource[child]{kind: r.kind, projection: childProjection}.List(ctx, IgnoringOwnWrites(),
		InNamespace(owner.namespace), MatchingLabels(owner.labels), MatchingField("metadata.ownerReferences.uid", string(uid)))
	if err != nil {
		return nil, err
	}
	var applies []*Write
	kept := map[Key]bool{}
	for _, object := range wanted {
		key, body, metadata := r.open(ctx, object)
		if key.Namespace == "" {
			key.Namespace = owner.namespace
		}
		if owner.namespace != "" && key.Namespace != owner.namespace {
			// The garbage collector would delete it at once.
			return nil, fmt.Errorf("%s %s is not in its owner's namespace, %s", r.kind.Kind, key, owner.namespace)
		}
		if err := owner.mark(&metadata); err != nil {
			return nil, err
		}
		kept[key] = true
		applies = append(applies, r.write(ctx, key, contract.Apply, r.manifest(body, metadata)).Force())
	}
	for _, object := range existing {
		key := Key{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name}
		if !kept[key] && slices.Contains(object.Metadata.OwnerReferences, childOwner{uid, true}) {
			r.Delete(ctx, key).After(applies...)
		}
	}
	return applies, nil
}

func (o Owner) mark(metadata *members) error {
	metadata.set("ownerReferences", reflect.ValueOf([]metav1.OwnerReference{o.reference}))
	if len(o.labels) == 0 {
		return nil
	}
	labels, err := membersOf(metadata.get("labels"))
	for key, value := range o.labels {
		labels.set(key, reflect.ValueOf(value))
	}
	metadata.set("labels", reflect.ValueOf(labels))
	return err
}
