apiVersion: v2
name: kscheduler
description: See why a Kubernetes Pod landed where it did, or why it is Pending
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
