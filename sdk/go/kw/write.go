package kw

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"kubewright.dev/sdk/internal/contract"
)

// Write is one write of the plan. The host drops it if it would change nothing, and pins it to the version of its
// target that the call read. Its methods do nothing on nil, which stands for a write that was not needed.
type Write struct {
	ctx     *Context
	id      uint32
	planned *contract.Write
}

// Apply plans a server-side apply, which creates the object if it is absent. Build the object afresh, with only the
// fields that the module should own. An omitempty field that has its zero value is left out, a struct too.
func (r Resource[T]) Apply(ctx *Context, object *T) *Write {
	key, body, metadata := r.open(ctx, object)
	return r.write(ctx, key, contract.Apply, r.manifest(body, metadata))
}

// Create plans to create the object unless it exists. It never overwrites, so it suits a generated password.
func (r Resource[T]) Create(ctx *Context, object *T) *Write {
	key, body, metadata := r.open(ctx, object)
	return r.write(ctx, key, contract.Create, r.manifest(body, metadata))
}

// ApplyStatus plans a forced apply of the object's status to the status subresource.
func (r Resource[T]) ApplyStatus(ctx *Context, object *T) *Write {
	key, body, _ := r.open(ctx, object)
	status := body.get("status")
	if !status.IsValid() {
		status = reflect.ValueOf(members{})
	}
	return r.write(ctx, key, contract.Apply, members{{"status", status}}).Subresource("status").Force()
}

// MergePatch plans an RFC 7386 patch, given as a map or a struct. A nil in a map removes that field.
func (r Resource[T]) MergePatch(ctx *Context, key Key, patch any) *Write {
	return r.write(ctx, key, contract.MergePatch, patch)
}

// JSONPatch plans an RFC 6902 patch, given as a slice of operations.
func (r Resource[T]) JSONPatch(ctx *Context, key Key, operations any) *Write {
	return r.write(ctx, key, contract.JSONPatch, operations)
}

// Delete plans to delete the object unless it is absent.
func (r Resource[T]) Delete(ctx *Context, key Key) *Write {
	return r.write(ctx, key, contract.Delete, nil)
}

// AddFinalizer plans to add a finalizer to an object that this call read, and gives nil if it is there.
// Put the writes that need cleaning up [Write.After] it.
func (r Resource[T]) AddFinalizer(ctx *Context, object metav1.Object, finalizer string) *Write {
	if slices.Contains(object.GetFinalizers(), finalizer) {
		return nil
	}
	return r.setFinalizers(ctx, object, slices.Concat(object.GetFinalizers(), []string{finalizer}))
}

// RemoveFinalizer plans to remove a finalizer from an object that this call read, and gives nil if it is not there.
func (r Resource[T]) RemoveFinalizer(ctx *Context, object metav1.Object, finalizer string) *Write {
	held := object.GetFinalizers()
	at := slices.Index(held, finalizer)
	if at < 0 {
		return nil
	}
	return r.setFinalizers(ctx, object, slices.Concat(held[:at], held[at+1:]))
}

// setFinalizers replaces the whole list, which is safe because the host pins the version that was read.
func (r Resource[T]) setFinalizers(ctx *Context, object metav1.Object, finalizers []string) *Write {
	if object.GetUID() == "" {
		ctx.fail(fmt.Errorf("the finalizers of %s %s can change only once it has been read", r.kind.Kind, KeyOf(object)))
	}
	object.SetFinalizers(finalizers)
	return r.MergePatch(ctx, KeyOf(object), map[string]any{"metadata": map[string]any{"finalizers": finalizers}})
}

// open gives the key, the fields and the metadata of an object to write.
func (r Resource[T]) open(ctx *Context, object *T) (key Key, body, metadata members) {
	body, err := membersOf(reflect.ValueOf(object))
	metadata, metadataErr := membersOf(body.get("metadata"))
	if err := errors.Join(err, metadataErr); err != nil {
		ctx.fail(fmt.Errorf("a %s to write is not a JSON object: %w", r.kind.Kind, err))
	}
	key = Key{Namespace: metadata.text("namespace"), Name: metadata.text("name")}
	if key.Name == "" {
		ctx.fail(fmt.Errorf("a %s to write has no metadata.name", r.kind.Kind))
	}
	return key, body, metadata
}

var setByTheServer = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"}

// manifest joins what open gave, with the kind and without the metadata that only the server sets.
func (r Resource[T]) manifest(body, metadata members) members {
	metadata = slices.DeleteFunc(metadata, func(m member) bool { return slices.Contains(setByTheServer, m.name) })
	body.set("apiVersion", reflect.ValueOf(r.kind.APIVersion))
	body.set("kind", reflect.ValueOf(r.kind.Kind))
	body.set("metadata", reflect.ValueOf(metadata))
	return body
}

func (r Resource[T]) write(ctx *Context, key Key, operation contract.Operation, body any) *Write {
	planned := &contract.Write{Target: contract.Ref{Kind: r.kind, Key: key}, Operation: operation, Priority: Normal}
	if operation != contract.Delete {
		var err error
		if planned.Body, err = encode(body); err != nil {
			ctx.fail(fmt.Errorf("the write of %s %s is not JSON: %w", r.kind.Kind, key, err))
		}
	}
	ctx.plan.Writes = append(ctx.plan.Writes, planned)
	return &Write{ctx, uint32(len(ctx.plan.Writes) - 1), planned}
}

func (w *Write) set(change func(*contract.Write)) *Write {
	if w != nil {
		change(w.planned)
	}
	return w
}

// After runs it only once these writes, which were planned before it, have succeeded.
func (w *Write) After(earlier ...*Write) *Write {
	return w.set(func(write *contract.Write) { write.After = appendIDs(write.After, earlier) })
}

// AfterEnd runs it once these writes have ended, whatever came of them.
func (w *Write) AfterEnd(earlier ...*Write) *Write {
	return w.set(func(write *contract.Write) { write.AfterEnd = appendIDs(write.AfterEnd, earlier) })
}

func appendIDs(ids []uint32, writes []*Write) []uint32 {
	for _, write := range writes {
		if write != nil {
			ids = append(ids, write.id)
		}
	}
	return ids
}

// Force lets an apply take fields that other managers own.
func (w *Write) Force() *Write { return w.set(func(write *contract.Write) { write.Force = true }) }

// Subresource writes to a subresource, such as status or scale.
func (w *Write) Subresource(name string) *Write {
	return w.set(func(write *contract.Write) { write.Subresource = name })
}

// FieldManager names the manager. The default is the module's name.
func (w *Write) FieldManager(name string) *Write {
	return w.set(func(write *contract.Write) { write.FieldManager = name })
}

// AsAccount writes as that ServiceAccount.
func (w *Write) AsAccount(account Key) *Write {
	return w.set(func(write *contract.Write) { write.Account = &account })
}

// RequireUID fails it unless the target has this UID.
func (w *Write) RequireUID(uid string) *Write {
	return w.set(func(write *contract.Write) { write.RequireUID = uid })
}

// Priority says which of a module's waiting writes go first.
type Priority = contract.Priority

// The priorities. A background write is dropped, and planned again, if the subject's inputs change before it starts.
const (
	Background = contract.Background
	Normal     = contract.Normal
	Urgent     = contract.Urgent
)

// Priority sets its place among the module's waiting writes.
func (w *Write) Priority(priority Priority) *Write {
	return w.set(func(write *contract.Write) { write.Priority = priority })
}

// Eventf plans an Event as [Context.Eventf] does, which is sent each time that this write is needed and succeeds.
func (w *Write) Eventf(eventType, reason, format string, args ...any) *Write {
	if w != nil {
		w.ctx.Eventf(eventType, reason, format, args...)
		w.ctx.plan.Events[len(w.ctx.plan.Events)-1].After = &w.id
	}
	return w
}
