apiVersion: my-module.example.com/v1alpha1
kind: Greeting
metadata:
  name: hello
  namespace: default
spec:
  audience: [world, moon]
