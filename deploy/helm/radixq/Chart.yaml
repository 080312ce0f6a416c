apiVersion: v2
name: radixq
description: An OpenAI-compatible server for language and vision models, built on a durable queue
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"  # for the sleep before a gateway stops
