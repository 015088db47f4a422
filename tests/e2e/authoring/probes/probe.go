// Goes beside the Website, to reach the parts of the SDK that it does not use.
package main

import (
	"errors"
	"fmt"
	"math/rand"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kuberand "k8s.io/apimachinery/pkg/util/rand"
	"kubewright.dev/sdk/kw"
)

var notes, nodes = kw.Notes[string]("probes"), kw.NewResource[corev1.Node]("v1", "Node", "nodes")

// Variables are set before any init function runs.
var _ = func() bool {
	module.Permissions = append(module.Permissions, configMaps.AllowChildren(), kw.AllowEvents())
	probes := configMaps.Reconciler(probe).Named("probes").Matching(must(labels.Parse("probe")))
	module.Reconcilers = append(module.Reconcilers, probes, kw.Singleton("summary", summarise).Serial())
	return true
}()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configMap(namespace, name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}
}

func probe(ctx *kw.Context, req kw.Request) error {
	subject, err := configMaps.Get(ctx, req.Key)
	if err != nil {
		return kw.IgnoreNotFound(err)
	}
	answer := func(data map[string]string) { configMaps.Create(ctx, configMap("default", req.Name+"-answer", data)) }
	switch subject.Labels["probe"] {
	case "draw":
		fmt.Println("Grüße from", req.Name)
		answer(map[string]string{"plain": fmt.Sprint(rand.Float64()), "other": kuberand.String(16)})
	case "fail":
		subject.Data["missing"] = "" // It fails here.
	case "wait":
		if due := subject.CreationTimestamp.Add(3 * time.Second); ctx.Now.Before(due) {
			ctx.RequeueAt(due)
		} else {
			answer(nil)
		}
	case "refused":
		configMaps.Apply(ctx, configMap("nowhere", "lost", nil))
		for _, failed := range req.FailedWrites {
			answer(map[string]string{"failed": fmt.Sprint(failed.Target.Key.Namespace, " ", failed.Code, " ", failed.Reason)})
		}
	case "count":
		counted := map[string]string{"counted": "yes"}
		found := must(configMaps.List(ctx, kw.MatchingLabels(counted), kw.IgnoringOwnWrites()))
		count := configMap("default", req.Name+"-answer", map[string]string{"found": fmt.Sprint(len(found))})
		count.Labels = counted
		configMaps.Apply(ctx, count)
	case "survey":
		answer(survey(ctx))
		merged := configMaps.MergePatch(ctx, req.Key, map[string]any{"data": map[string]any{"merged": "yes", "old": nil}})
		add := map[string]string{"op": "add", "path": "/data/patched", "value": "yes"}
		configMaps.JSONPatch(ctx, req.Key, []any{add}).After(merged).Priority(kw.Urgent).FieldManager("prober")
		ctx.Eventf("Warning", "Surveyed", "all of it")
		ctx.PublishNote("surveyed", map[string]string{"sort": "survey"})
	}
	return nil
}

func survey(ctx *kw.Context) map[string]string {
	samples := kw.MatchingLabels(map[string]string{"sample": "yes"})
	_ = must(0, configMaps.HoldWatch(ctx, samples))
	small := kw.MatchingSelector(must(labels.Parse("sample=yes,size notin (big)")))
	var picked []string
	for _, found := range must(configMaps.List(ctx, small, kw.Project(`metadata.annotations["a.b/c"]`))) {
		picked = append(picked, fmt.Sprint(found.Annotations["a.b/c"], len(found.Annotations)))
	}
	served := must(ctx.Discover("apps", "Deployment"))[0]
	if !served.Namespaced || !slices.Contains(served.Subresources, "scale") {
		panic(served)
	}
	var refusal *kw.ReadError
	_, err := nodes.List(ctx)
	var large int
	// Enough garbage for several collections, whose runtime asks the host for the time and polls it.
	var memory runtime.MemStats
	for runtime.ReadMemStats(&memory); memory.NumGC < 5; runtime.ReadMemStats(&memory) {
		found := must(configMaps.Get(ctx, kw.Key{Namespace: "default", Name: "large"}))
		large = utf8.RuneCountInString(found.Data["text"])
	}
	blue := must(configMaps.List(ctx, kw.InNamespaces("default"), kw.MatchingField("data.colour", "blue"), kw.Live()))
	return map[string]string{
		"picked":  strings.Join(picked, " "),
		"red":     fmt.Sprint(must(configMaps.CountValues(ctx, "data.colour", samples))["red"]),
		"blue":    fmt.Sprint(len(blue)),
		"nothing": fmt.Sprint(len(must(configMaps.List(ctx, kw.MatchingSelector(labels.Nothing()))))),
		"denied":  fmt.Sprint(errors.As(err, &refusal) && refusal.Cause == kw.Denied),
		"large":   fmt.Sprint(large),
		"home":    ctx.HostNamespace(),
	}
}

func summarise(ctx *kw.Context, _ kw.Request) error {
	found, err := notes.List(ctx, kw.MatchingLabels(map[string]string{"sort": "survey"}))
	if refusal, ok := errors.AsType[*kw.ReadError](err); ok && refusal.Cause == kw.Unavailable {
		return nil
	}
	for _, note := range found {
		configMaps.Apply(ctx, configMap("default", "summary", map[string]string{note.Name: note.Note}))
	}
	return err
}
