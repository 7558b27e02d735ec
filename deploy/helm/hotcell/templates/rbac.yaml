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
    verbs: [create, get, list, watch, delete]
  # An attach by WebSocket is a get, and one by SPDY a create.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [create, get]
  # To see that deny-all stands, and that no other policy opens a way.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list]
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
