apiVersion: v2
name: kubewright
description: Kubernetes controllers as WebAssembly modules
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
