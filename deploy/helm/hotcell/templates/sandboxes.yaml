{{- if .Values.podTier.enabled }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
# A sandbox's only channel is its pod's attached stream, which is not network traffic.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
  annotations:
    # It goes with the namespace. Helm would delete it while the pods still ran.
    helm.sh/resource-policy: keep
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
{{- if .Values.podTier.max }}
---
apiVersion: v1
kind: LimitRange
metadata:
  name: sandboxes
  namespace: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
spec:
  limits:
    - type: Container
      max: {{- toYaml .Values.podTier.max | nindent 8 }}
      # Sandboxes state their own. Any other pod would request the max.
      defaultRequest: { memory: 16Mi, ephemeral-storage: 16Mi }
{{- end }}
{{- if .Values.podTier.quota }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandboxes
  namespace: {{ include "hotcell.sandboxes" . }}
  labels: {{- include "hotcell.labels" . | nindent 4 }}
spec:
  hard: {{- toYaml .Values.podTier.quota | nindent 4 }}
{{- end }}
{{- end }}
