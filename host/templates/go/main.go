// Keeps a ConfigMap for each name in a Greeting's audience.
package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"kubewright.dev/sdk/kw"
)

const name = "my-module"

type Settings struct {
	Salutation string `json:"salutation" description:"The first word of each greeting."`
}

// A read fetches these fields and no others, and only a change to one of them runs reconcile again.
type Greeting struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              GreetingSpec   `json:"spec"`
	Status            GreetingStatus `json:"status"`
}

type GreetingSpec struct {
	Audience []string `json:"audience" description:"Whom to greet, in lower case. Each gets a ConfigMap."`
}

type GreetingStatus struct {
	Greeted int `json:"greeted" description:"How many have been greeted."`
}

var (
	greetings  = kw.NewResource[Greeting](name+".example.com/v1alpha1", "Greeting", "greetings")
	configMaps = kw.NewResource[corev1.ConfigMap]("v1", "ConfigMap", "configmaps")
)

var module = kw.Module{
	Name:        name,
	Version:     "0.1.0",
	Summary:     "Keeps a ConfigMap for each name in a Greeting's audience",
	Settings:    Settings{Salutation: "Hello"},
	CRDs:        []any{greetings.CRD().Column("Greeted", "integer", ".status.greeted")},
	Permissions: []kw.Permission{greetings.Allow(kw.Read), greetings.AllowStatus(), configMaps.AllowChildren()},
	Reconcilers: []kw.Reconciler{greetings.Reconciler(reconcile)},
}

func init() { kw.Register(module) }

// The host calls the module, so main never runs.
func main() {}

func reconcile(ctx *kw.Context, req kw.Request) error {
	// The status that this call writes is no reason for another call.
	greeting, err := greetings.Get(ctx, req.Key, kw.IgnoringOwnWrites())
	if err != nil {
		return kw.IgnoreNotFound(err) // If it is gone, the garbage collector takes its ConfigMaps.
	}
	salutation := kw.Settings[Settings](ctx).Salutation
	owner := greetings.Owner(greeting).Labelled("app.kubernetes.io/managed-by", name)

	var wanted []*corev1.ConfigMap
	for _, who := range greeting.Spec.Audience {
		wanted = append(wanted, &corev1.ConfigMap{
			ObjectMeta: owner.Child(greeting.Name + "-" + who),
			Data:       map[string]string{"text": fmt.Sprintf("%s, %s!", salutation, who)},
		})
	}
	applied, err := configMaps.SetChildren(ctx, owner, wanted...)
	if err != nil {
		return err
	}

	greeting.Status.Greeted = len(wanted)
	greetings.ApplyStatus(ctx, greeting).After(applied...)
	return nil
}
