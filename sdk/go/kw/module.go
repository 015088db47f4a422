// Package kw is the Go SDK for Kubewright modules.
//
// Declare each kind with [NewResource], describe the module in a [Module], and [Register] it in an init function. A
// reconciler reads through its resources, and each read is also a watch. Writes go into a plan, which the host checks
// and carries out once the reconciler has returned with no error.
//
// Initialisers run once, in the build. Every call starts from a snapshot of their result, and keeps nothing.
package kw

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"kubewright.dev/sdk/internal/contract"
)

// Module is a controller: what it is, what it needs and what it runs.
type Module struct {
	// Name is a DNS label: --set NAME.KEY=VALUE uses it.
	Name    string
	Version string
	// Summary is one line on what the module does.
	Summary string
	// Settings is a struct that holds the defaults. Its type gives the schema, and [Settings] gives the values.
	Settings any
	// CRDs are printed by `kubewright crds`: the results of [Resource.CRD], or any definition, such as a [YAML].
	CRDs []any
	// Manifests are other objects that an administrator may install with the module.
	Manifests   []any
	Permissions []Permission
	Reconcilers []Reconciler
	Webhooks    []Webhook
	Gauges      []Gauge
	// Configure, if set, checks the settings and may adapt the module to them. It runs before every call, and must
	// not read the cluster.
	Configure func(ctx *Context, module *Module) error
}

// Gauge declares a Prometheus gauge, for [Context.SetGauge].
type Gauge = contract.Gauge

// Register makes this the module that the host runs. Call it in an init function: main never runs.
func Register(module Module) { export(module) }

// Request names the subject of a reconcile. The object may be gone.
type Request struct {
	Key
	// FailedWrites are those of the subject's last plan. Keep such a write in the plan to retry it.
	FailedWrites []FailedWrite
}

// FailedWrite is a write that the server refused or never answered.
type FailedWrite = contract.FailedWrite

// ReconcileFunc plans what should be true of one subject. After an error or a panic nothing is written, and the host
// tries again with backoff.
type ReconcileFunc func(ctx *Context, req Request) error

// Reconciler is one loop of a module, from [Resource.Reconciler] or [Singleton].
type Reconciler struct {
	described contract.Reconciler
	run       ReconcileFunc
}

// Reconciler runs a function for each object of this kind, under the kind's plural as its name.
func (r Resource[T]) Reconciler(run ReconcileFunc) Reconciler {
	return Reconciler{contract.Reconciler{Name: r.plural, Subject: &r.kind}, run}
}

// Singleton is a reconciler with one subject, which has its name.
func Singleton(name string, run ReconcileFunc) Reconciler {
	return Reconciler{contract.Reconciler{Name: name}, run}
}

// Named gives it another name, which a second reconciler of one kind needs.
func (r Reconciler) Named(name string) Reconciler {
	r.described.Name = name
	return r
}

// Matching takes only subjects that match. An object that stops matching runs once more.
func (r Reconciler) Matching(selector labels.Selector) Reconciler {
	r.described.Selector = requirements(selector)
	return r
}

// Serial runs one subject at a time, writes included.
func (r Reconciler) Serial() Reconciler {
	r.described.Serial = true
	return r
}

// Guest is the module as package kwtest calls it.
func (m Module) Guest() contract.Guest { return guest{m, m.copyDefaults} }

type guest struct {
	module       Module
	copyDefaults func() (any, error)
}

// run gives a function the module as its settings make it, and turns a panic into an error.
func (g guest) run(call contract.Call, work func(*Context, Module) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintf(os.Stderr, "panic: %v\n%s", cause, debug.Stack())
			err = fmt.Errorf("panic: %v%s", cause, panicSite())
		}
	}()
	ctx, err := g.newContext(call)
	if err != nil {
		return err
	}
	module := g.module
	if module.Configure != nil {
		if err := module.Configure(ctx, &module); err != nil {
			return err
		}
	}
	if err := work(ctx, module); err != nil {
		return err
	}
	return ctx.mistake
}

// panicSite is the innermost line of the panicking stack that is neither the runtime's nor the SDK's.
func panicSite() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		ours := func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) }
		if !slices.ContainsFunc([]string{"runtime.", "internal/", "kubewright.dev/sdk/kw."}, ours) {
			return fmt.Sprintf(" (%s:%d)", frame.File, frame.Line)
		}
	}
	return ""
}

func (g guest) Describe(call contract.Call) (description contract.Description, err error) {
	err = g.run(call, func(_ *Context, m Module) error {
		description = contract.Description{Name: m.Name, Version: m.Version, Summary: m.Summary, Gauges: m.Gauges}
		for _, permission := range m.Permissions {
			description.Permissions = append(description.Permissions, permission.described)
		}
		for _, reconciler := range m.Reconcilers {
			description.Reconcilers = append(description.Reconcilers, reconciler.described)
		}
		for _, webhook := range m.Webhooks {
			description.Rules = append(description.Rules, webhook.rule)
		}
		var failures [4]error
		description.SettingsSchema, failures[0] = settingsSchema(reflect.TypeOf(m.Settings))
		description.CRDs, failures[1] = encodeEach(m.CRDs)
		description.Manifests, failures[2] = encodeEach(m.Manifests)
		failures[3] = checkWebhooks(m.Webhooks)
		return errors.Join(failures[:]...)
	})
	return description, err
}

func encodeEach(objects []any) (encoded [][]byte, err error) {
	for _, object := range objects {
		body, err := encode(object)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, body)
	}
	return encoded, nil
}

func (g guest) Reconcile(call contract.Call, request contract.Request) (plan contract.Plan, err error) {
	err = g.run(call, func(ctx *Context, m Module) error {
		for _, reconciler := range m.Reconcilers {
			if reconciler.described.Name == request.Reconciler {
				err := reconciler.run(ctx, Request{request.Subject, request.FailedWrites})
				plan = ctx.plan
				return err
			}
		}
		return fmt.Errorf("there is no reconciler named %q", request.Reconciler)
	})
	return plan, err
}
