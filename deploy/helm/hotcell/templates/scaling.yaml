apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "hotcell.selector" . | nindent 6 }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "hotcell.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: {{ include "hotcell.name" $ }} }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    {{- range $resource, $percent := pick . "cpu" "memory" }}
    - type: Resource
      resource:
        name: {{ $resource }}
        target: { type: Utilization, averageUtilization: {{ $percent }} }
    {{- end }}
  behavior:
    # A replica that goes ends the sandboxes that outlast its drain.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - { type: Pods, value: 1, periodSeconds: 600 }
{{- end }}
{{- end }}
