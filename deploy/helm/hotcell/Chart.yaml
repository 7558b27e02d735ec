apiVersion: v2
name: hotcell
description: Sandboxes for code that nobody vouches for
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
