apiVersion: v1
kind: ConfigMap
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
data: {{- merge (dict "hotcell.toml" .Values.config) .Values.files | toYaml | nindent 2 }}
