package kw

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func assertJSON(t *testing.T, value any, wantYAML string) {
	t.Helper()
	got, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	var wanted any
	if err := yaml.Unmarshal([]byte(wantYAML), &wanted); err != nil {
		t.Fatal(err)
	}
	if want, _ := yaml.Marshal(wanted); string(got) != string(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func encoded(t *testing.T, encode func(any) ([]byte, error), value any) json.RawMessage {
	t.Helper()
	body, err := encode(value)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func projected[T any]() (fields []string) {
	for _, path := range projectionOf(reflect.TypeFor[T]()) {
		fields = append(fields, strings.Join(path, "."))
	}
	return fields
}

type tree struct {
	Name     string `json:"name"`
	Branches []tree `json:"branches"`
}

type shared struct {
	Colour string `json:"colour"`
}

func TestAStructReadsItsOwnFields(t *testing.T) {
	type narrow struct {
		Spec *struct {
			shared     `json:",inline"`
			Containers []struct {
				Image string `json:"image"`
			} `json:"containers"`
			Size    resource.Quantity `json:"size"`
			Labels  map[string]string `json:"labels"`
			Pod     corev1.PodSpec    `json:"pod"`
			Tree    tree              `json:"tree"`
			Marker  *struct{}         `json:"marker"`
			Ignored string            `json:"-"`
		} `json:"spec"`
	}
	want := "spec.containers.image spec.size spec.labels spec.pod spec.tree.name spec.tree.branches spec.marker spec.colour"
	if got := strings.Join(projected[narrow](), " "); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAKubernetesTypeReadsAllButWhatEveryWriteChanges(t *testing.T) {
	fields := projected[appsv1.Deployment]()
	for field, want := range map[string]bool{
		"spec": true, "status": true, "kind": true, "metadata.uid": true, "metadata.finalizers": true,
		"metadata": false, "metadata.resourceVersion": false, "metadata.managedFields": false,
	} {
		if slices.Contains(fields, field) != want {
			t.Errorf("%s: want %t in %v", field, want, fields)
		}
	}
	if projected[unstructured.Unstructured]() != nil || projected[map[string]any]() != nil {
		t.Error("a type with no fields of its own must read the whole object")
	}
}

func TestAWriteHasOnlyTheFieldsThatWereSet(t *testing.T) {
	service := corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	assertJSON(t, encoded(t, encode, &service), `spec: {ports: [{port: 80}]}`)

	var deployment appsv1.Deployment
	deployment.Spec.Replicas = new(int32(0))
	deployment.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v"}}
	deployment.Spec.Template.Spec.Volumes[0].EmptyDir = &corev1.EmptyDirVolumeSource{}
	deployment.Spec.Template.Spec.Overhead = corev1.ResourceList{"cpu": resource.MustParse("250m")}
	assertJSON(t, encoded(t, encode, &deployment),
		`spec: {replicas: 0, template: {spec: {volumes: [{name: v, emptyDir: {}}], overhead: {cpu: 250m}}}}`)

	assertJSON(t, encoded(t, encode, corev1.Secret{Data: map[string][]byte{"a": []byte("b")}}), `data: {a: Yg==}`)
	assertJSON(t, encoded(t, encode, map[string]any{"gone": nil}), `gone: null`)
}

func TestWhatIsSetEncodesAsInTheStandardLibrary(t *testing.T) {
	value := struct {
		shared
		Texts  map[string][]string
		Count  int64 `json:"count,string"`
		Number json.Number
		Keyed  map[int]float64
		Empty  []map[string]any
		When   metav1.Time
		Plain  []any
	}{
		shared{"red"},
		map[string][]string{"a\"{": {"", "\\", "\n\x00", "Grüße €", "\xff", "{"}, "b": nil},
		1 << 60, "1.5", map[int]float64{1: 0.1}, []map[string]any{{}, nil}, metav1.Unix(1, 0),
		[]any{true, false, int8(-8), int64(-1 << 50), uint64(1 << 50), 0.5},
	}
	want, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	assertJSON(t, encoded(t, encode, value), string(want))
	if _, err := encode([]any{func() {}}); err == nil {
		t.Error("a function was encoded")
	}
}

func TestAnUnstructuredCanBeWritten(t *testing.T) {
	ctx, object := &Context{}, &unstructured.Unstructured{}
	object.SetName("a")
	object.SetResourceVersion("7")
	NewResource[unstructured.Unstructured]("v1", "Node", "nodes").Apply(ctx, object)
	assertJSON(t, json.RawMessage(ctx.plan.Writes[0].Body), `{apiVersion: v1, kind: Node, metadata: {name: a}}`)
}

func TestAChildIsMarkedInItsWriteAndNotInTheCallersObject(t *testing.T) {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "old", Labels: map[string]string{"z": "1", "by": "me"}}}
	before := object.DeepCopy()
	configMaps := NewResource[corev1.ConfigMap]("v1", "ConfigMap", "configmaps")
	_, body, metadata := configMaps.open(&Context{}, object)
	if err := configMaps.Owner(&metav1.ObjectMeta{Name: "o", UID: "u"}).Labelled("by", "us").mark(&metadata); err != nil {
		t.Fatal(err)
	}
	want := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"labels":{"by":"us","z":"1"},"name":"a",` +
		`"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"o","uid":"u","controller":true}]}}`
	if got := string(encoded(t, encode, configMaps.manifest(body, metadata))); got != want {
		t.Errorf("got %s", got)
	}
	if !reflect.DeepEqual(object, before) {
		t.Errorf("the object became %v", object)
	}
}

func TestEmptyingAStructInAMutationKeepsTheStruct(t *testing.T) {
	type object struct {
		Spec struct {
			Known string `json:"known,omitempty"`
		} `json:"spec,omitzero"`
	}
	assertJSON(t, encoded(t, encodeOutline, object{}), `spec: {}`)
}

func TestFieldsAreSpeltAsInGrants(t *testing.T) {
	if got := parsePath(`metadata.annotations["a.b/c"].d["\""]`); !slices.Equal(got, []string{"metadata", "annotations", "a.b/c", "d", `"`}) {
		t.Errorf("got %q", got)
	}
	for _, field := range []string{"", ".a", "a.", "a..b", "a[0]", `a["b"`, `a["b"]c`, `a.["b"]`, "a]"} {
		t.Run(field, func(t *testing.T) {
			defer func() {
				if message, _ := recover().(string); !strings.Contains(message, "is not a field") {
					t.Errorf("got %q", message)
				}
			}()
			parsePath(field)
		})
	}
}

func TestACRDComesFromTheTypeAndItsTags(t *testing.T) {
	type widget struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Colour string   `json:"colour" enum:"red,blue" description:"Its colour."`
			Size   int32    `json:"size" default:"1" minimum:"1" rule:"self >= oldSelf" message:"it only grows"`
			Tags   []string `json:"tags,omitempty" maxItems:"3"`
			Extra  any      `json:"extra,omitempty"`
		} `json:"spec"`
		Status struct {
			Since *metav1.Time `json:"since"`
		} `json:"status"`
	}
	assertJSON(t, NewResource[widget]("a.example/v1", "Widget", "widgets").CRD().ClusterScoped().ShortNames("wg"), `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.a.example}
spec:
  group: a.example
  scope: Cluster
  names: {kind: Widget, plural: widgets, shortNames: [wg]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            metadata: {type: object}
            spec:
              type: object
              required: [colour]
              properties:
                colour: {type: string, enum: [red, blue], description: Its colour.}
                size:
                  {type: integer, format: int32, default: 1, minimum: 1, maximum: 2147483647,
                   x-kubernetes-validations: [{rule: self >= oldSelf, message: it only grows}]}
                tags: {type: array, items: {type: string}, maxItems: 3}
                extra: {x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, properties: {since: {type: string, format: date-time}}}`)
}
