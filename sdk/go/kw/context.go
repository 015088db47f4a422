package kw

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"kubewright.dev/sdk/internal/contract"
)

// Context is one call: the way to the cluster, and the plan so far.
type Context struct {
	// Now is the time, fixed for the call.
	Now time.Time

	host     contract.Host
	settings any
	plan     contract.Plan
	// mistake is the first part of the plan that could not be made. It fails the call, so writes return no error.
	mistake error
}

// NewContext is for package kwtest.
func NewContext(call contract.Call) *Context { return &Context{Now: call.Now, host: call.Host} }

// copyDefaults gives a pointer to a copy of the default settings, or nil if there are none. It goes through JSON, so
// that decoding into it changes none of their maps and pointers.
func (m Module) copyDefaults() (any, error) {
	if m.Settings == nil {
		return nil, nil
	}
	encoded, err := json.Marshal(m.Settings)
	if err != nil {
		return nil, err
	}
	copied := reflect.New(reflect.TypeOf(m.Settings)).Interface()
	return copied, decode(encoded, copied)
}

func (g guest) newContext(call contract.Call) (*Context, error) {
	ctx := NewContext(call)
	settings, err := g.copyDefaults()
	if settings != nil && err == nil {
		err = decode(call.Settings, settings)
		ctx.settings = reflect.ValueOf(settings).Elem().Interface()
	}
	if err != nil {
		return nil, fmt.Errorf("the settings are wrong: %w", err)
	}
	return ctx, nil
}

// Settings gives the module's settings, laid over the defaults in [Module.Settings], whose type T must be.
func Settings[T any](ctx *Context) T { return ctx.settings.(T) }

func (ctx *Context) fail(err error) {
	if ctx.mistake == nil {
		ctx.mistake = err
	}
}

// RequeueAt runs the subject again at that time, if nothing wakes it before. The earliest call counts.
func (ctx *Context) RequeueAt(at time.Time) {
	if !at.IsZero() && (ctx.plan.RequeueAt.IsZero() || at.Before(ctx.plan.RequeueAt)) {
		ctx.plan.RequeueAt = at
	}
}

// RequeueAfter is RequeueAt, counted from now.
func (ctx *Context) RequeueAfter(delay time.Duration) { ctx.RequeueAt(ctx.Now.Add(delay)) }

// Eventf plans an Event about the subject, of type corev1.EventTypeNormal or EventTypeWarning. It is sent once while
// consecutive plans hold it, and needs [AllowEvents].
func (ctx *Context) Eventf(eventType, reason, format string, args ...any) {
	if eventType != "Normal" && eventType != "Warning" {
		ctx.fail(fmt.Errorf("an Event's type is Normal or Warning, not %q", eventType))
	}
	event := contract.Event{Warning: eventType == "Warning", Reason: reason, Message: fmt.Sprintf(format, args...)}
	ctx.plan.Events = append(ctx.plan.Events, event)
}

// SetGauge gives the subject's share of one series of a gauge in [Module.Gauges]. The host exports the sum of the
// shares in each subject's latest plan.
func (ctx *Context) SetGauge(name string, labels map[string]string, value float64) {
	ctx.plan.Gauges = append(ctx.plan.Gauges, contract.Sample{Name: name, Labels: maps.Clone(labels), Value: value})
}

// PublishNote tells the module's other reconcilers something, which they read with [Notes].
func (ctx *Context) PublishNote(note any, labels map[string]string) {
	body, err := json.Marshal(note)
	if err != nil {
		ctx.fail(fmt.Errorf("the note is not JSON: %w", err))
	}
	ctx.plan.Note = &contract.Note{Body: body, Labels: maps.Clone(labels)}
}

// SetCondition replaces the condition of that type, or adds it. LastTransitionTime moves only with the status, so
// start from the conditions that the object has, and a settled object gets no write.
func (ctx *Context) SetCondition(conditions *[]metav1.Condition, condition metav1.Condition) {
	condition.LastTransitionTime = metav1.NewTime(ctx.Now.Truncate(time.Second))
	at := slices.IndexFunc(*conditions, func(old metav1.Condition) bool { return old.Type == condition.Type })
	if at < 0 {
		*conditions = append(*conditions, condition)
		return
	}
	if old := (*conditions)[at]; old.Status == condition.Status && !old.LastTransitionTime.IsZero() {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	(*conditions)[at] = condition
}

// ServedKind is a kind in one version, as the server serves it.
type ServedKind = contract.ServedKind

// Discover gives the served versions of a kind, the preferred one first. The core group is "".
func (ctx *Context) Discover(group, kind string) ([]ServedKind, error) {
	return ctx.host.Discover(group, kind)
}

// HostNamespace is the namespace that the host runs in, or "".
func (ctx *Context) HostNamespace() string { return ctx.host.HostNamespace() }

// TakeTurn waits until no other subject of this reconciler has the turn, and holds it until this call's writes have
// ended. Reads after it see all that earlier turns wrote.
func (ctx *Context) TakeTurn() { ctx.host.TakeTurn() }
