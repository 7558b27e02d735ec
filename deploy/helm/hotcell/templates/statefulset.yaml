apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "hotcell.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- else }}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "hotcell.name" .) }}
  # As it stands. Left out, it would fall to 1 when autoscaling is turned on, and end the others' sandboxes.
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  serviceName: {{ include "hotcell.name" . }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "hotcell.selector" . | nindent 6 }}
  template:
    metadata:
      # Without the chart's version, whose change alone should end no sandbox.
      labels: {{- include "hotcell.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ list .Values.config .Values.files | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "hotcell.name" . }}
      automountServiceAccountToken: {{ .Values.podTier.enabled }}
      # A Service named hotcell would set variables that begin with HOTCELL_.
      enableServiceLinks: false
      # The drain, and time to end what outlasts it and store the receipts.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 60 }}
      {{- if eq .Values.profile "userNamespace" }}
      {{- if semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version }}
      {{- /* An older API server would drop the field, and keep the rest of the profile. */}}
      {{- fail "the userNamespace profile needs Kubernetes 1.33: set profile to privileged or restricted" }}
      {{- end }}
      hostUsers: false
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the state directory's files to the group.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: hotcell
          image: {{ include "hotcell.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:7070
            - --peer-listen=$(POD_IP):7071
            - --config=/etc/hotcell/hotcell.toml
            - --tier={{ include "hotcell.tier" . }}
            - --best-effort={{ .Values.bestEffort }}
            - --drain={{ int .Values.drainSeconds }}s
          env: {{- include "hotcell.env" . | nindent 12 }}
          ports:
            - { name: api, containerPort: 7070 }
            - { name: peers, containerPort: 7071 }
          # /health fails in a drain and without the database, and a restart would end every
          # sandbox. So it decides only where requests go.
          readinessProbe:
            httpGet: { path: /health, port: api }
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          startupProbe:
            tcpSocket: { port: api }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            tcpSocket: { port: api }
            timeoutSeconds: 5
            failureThreshold: 6
          # An idle replica would be gone before the Service had stopped sending to it.
          lifecycle:
            preStop: { sleep: { seconds: 5 } }
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "hotcell.securityContext" . | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /etc/hotcell, readOnly: true }
            - { name: state, mountPath: /var/lib/hotcell }
            - { name: tmp, mountPath: /tmp }
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: config, configMap: { name: {{ include "hotcell.name" . }} } }
        - { name: tmp, emptyDir: {} }
        {{- if not .Values.persistence.enabled }}
        - { name: state, emptyDir: {} }
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hotcell.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.persistence.size }} }
  {{- end }}
