{{- define "hotcell.tier" -}}
{{- if and (eq .Values.profile "restricted") (not (has .Values.tier (list "pod" "process" "wasm"))) -}}
{{- fail (printf "the restricted profile cannot run the %s tier: set tier to pod, process or wasm" .Values.tier) -}}
{{- end -}}
{{- if and (eq .Values.tier "pod") (not .Values.podTier.enabled) -}}
{{- fail "the tier is pod: set podTier.enabled too" -}}
{{- end -}}
{{- if and (eq .Values.tier "pod") (contains `base = "host"` .Values.config) -}}
{{- fail "the pod tier has no host image: map base to an image in config" -}}
{{- end -}}
{{- .Values.tier -}}
{{- end }}

{{- define "hotcell.securityContext" -}}
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- if eq .Values.profile "privileged" }}
# Outside a user namespace, only this unmasks /proc.
privileged: true
{{- else if eq .Values.profile "userNamespace" }}
allowPrivilegeEscalation: false
# The kernel grants a sandbox no /proc of its own while parts of this one are masked.
procMount: Unmasked
# The runtime's profiles refuse new namespaces and mounts.
seccompProfile: { type: Unconfined }
appArmorProfile: { type: Unconfined }
{{- else }}
allowPrivilegeEscalation: false
seccompProfile: { type: RuntimeDefault }
{{- end }}
{{- end }}

{{- define "hotcell.env" -}}
{{- $secret := required "set existingSecret to a Secret with HOTCELL_DATABASE and HOTCELL_CLUSTER_KEY" .Values.existingSecret -}}
- name: POD_IP
  valueFrom: { fieldRef: { fieldPath: status.podIP } }
# Not the volume's root, which others may enter.
- name: HOTCELL_HOME
  value: /var/lib/hotcell/state
- name: HOTCELL_BUCKET
  value: {{ required "set bucket to s3://BUCKET[/PREFIX]?endpoint=URL&region=REGION" .Values.bucket | quote }}
{{- range list "HOTCELL_DATABASE" "HOTCELL_CLUSTER_KEY" "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ . }}
  valueFrom: { secretKeyRef: { name: {{ quote $secret }}, key: {{ . }}, optional: {{ hasPrefix "AWS_" . }} } }
{{- end }}
{{- if .Values.podTier.enabled }}
- name: HOTCELL_POD_NAMESPACE
  value: {{ include "hotcell.sandboxes" . }}
- name: HOTCELL_POD_AGENT_IMAGE
  value: {{ include "hotcell.image" . | quote }}
{{- with .Values.podTier.runtimeClass }}
- name: HOTCELL_POD_RUNTIME_CLASS
  value: {{ quote . }}
{{- end }}
{{- with .Values.podTier.nodeSelector }}
{{- $pairs := list }}
{{- range $label, $value := . }}{{ $pairs = append $pairs (printf "%s=%s" $label $value) }}{{ end }}
- name: HOTCELL_POD_NODE_SELECTOR
  value: {{ join "," $pairs | quote }}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
