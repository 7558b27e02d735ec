apiVersion: v1
kind: Service
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "hotcell.selector" . | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.service.port }}, targetPort: api }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "hotcell.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7070 }]
      {{- with .Values.service.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{ port: 7071 }]
      from:
        - podSelector:
            matchLabels: {{- include "hotcell.selector" . | nindent 14 }}
