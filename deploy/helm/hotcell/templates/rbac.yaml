apiVersion: v1
kind: ServiceAccount
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.podTier.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "hotcell.name" . }}
  namespace: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # An attach by WebSocket is a get, and from Kubernetes 1.35 a create as well.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [create, get]
  # To see that deny-all stands, and that no other policy opens a way.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "hotcell.name" . }}
  namespace: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "hotcell.name" . }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "hotcell.name" . }}, namespace: {{ quote .Release.Namespace }} }
{{- end }}
