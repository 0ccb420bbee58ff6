apiVersion: v2
name: dsec
description: A cluster of sandboxes for training and evaluating AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
