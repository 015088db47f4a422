# Each document is one step. `kubewright module test . --update` rewrites the expectations that no longer hold.
module: ../COMPONENT
files: [../samples]
expect:
  objects:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: hello-world, namespace: default}
      data: {text: "Hello, world!"}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: hello-moon, namespace: default}
      data: {text: "Hello, moon!"}
    - apiVersion: my-module.example.com/v1alpha1
      kind: Greeting
      metadata: {name: hello, namespace: default}
      status: {greeted: 2}
---
# Whoever leaves the audience loses their ConfigMap.
objects:
  - apiVersion: my-module.example.com/v1alpha1
    kind: Greeting
    metadata: {name: hello, namespace: default}
    spec: {audience: [world]}
expect:
  objects:
    - apiVersion: my-module.example.com/v1alpha1
      kind: Greeting
      metadata: {name: hello, namespace: default}
      status: {greeted: 1}
  absent:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: hello-moon, namespace: default}}
