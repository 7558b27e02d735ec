{{/* Short enough that a pod's controller-revision-hash label, which adds 11 characters, stays within 63. */}}
{{- define "hotcell.name" -}}
{{- ternary .Release.Name (printf "%s-hotcell" .Release.Name) (contains "hotcell" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "hotcell.selector" -}}
app.kubernetes.io/name: hotcell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hotcell.labels" -}}
{{ include "hotcell.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "hotcell.metadata" -}}
name: {{ include "hotcell.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "hotcell.labels" . | nindent 2 }}
{{- end }}

{{- define "hotcell.image" -}}
{{- with .Values.image -}}
{{- required "set image.repository to where you pushed an image built from the Containerfile" .repository -}}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ required "set image.tag or image.digest" .tag }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Whoever may create pods in a namespace can read its Secrets, so the sandboxes' is never the replicas'. */}}
{{- define "hotcell.sandboxes" -}}
{{- $name := .Values.podTier.namespace | default (printf "%s-sandboxes" .Release.Name) -}}
{{- if eq $name .Release.Namespace -}}
{{- fail "podTier.namespace must not be the release's own namespace" -}}
{{- end -}}
{{- $name | quote -}}
{{- end }}
