{{- if and .Values.state (not (regexMatch "^(s3|file)://" .Values.state)) }}
{{- fail "state must be s3://bucket/prefix or file:///directory; leave it empty for the pod's own volume" }}
{{- end }}
{{- if and (not .Values.state) (or (gt (int .Values.replicas) 1) (gt (int .Values.workers) 1)) }}
{{- fail "more than one replica or worker needs shared state; set state to s3://bucket/prefix" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "downspout.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "downspout.name" . }}
  replicas: {{ int .Values.replicas }}
  # A pod that waits for ClickHouse must not keep the others from starting. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "downspout.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "downspout.labels" . | nindent 8 }}
      {{- if not .Values.podMonitor }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ add (int .Values.graceSeconds) 15 }}
      enableServiceLinks: false # Their variables could start with DOWNSPOUT_, and be taken for settings.
      automountServiceAccountToken: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "downspout.labels" . | nindent 20 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # The state stays private to its user.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: downspout
          image: {{ quote .Values.image }}
          args:
            - run
            - --config=/etc/downspout/{{ include "downspout.name" . }}.yaml
            - {{ printf "--set=state=%s" (.Values.state | default "/var/lib/downspout/state") | quote }}
            - --set=local=/var/lib/downspout/local
            - --set=workers={{ int .Values.workers }}
            - --set=grace={{ int .Values.graceSeconds }}s
            - --set=http.listen=:9464
          {{- with .Values.secretName }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
            periodSeconds: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/downspout, readOnly: true}
            - {name: data, mountPath: /var/lib/downspout}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "downspout.name" . }}}}
        - {name: tmp, emptyDir: {}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
