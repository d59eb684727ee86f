# deja, and a collector that sends it the cluster's events. docs/deployment.md says how to name
# your image and make the two secrets, `deja-tokens` and `deja-collector`.
apiVersion: v1
kind: Namespace
metadata:
  name: deja
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: deja
  namespace: deja
data:
  deja.toml: |
    [memory]
    # Keep this below the volume claim.
    max_bytes = "2GiB"

    [log]
    format = "json"
---
apiVersion: v1
kind: Service
metadata:
  name: deja
  namespace: deja
  labels:
    app.kubernetes.io/name: deja
spec:
  selector:
    app.kubernetes.io/name: deja
  ports:
    - {name: http, port: 7341, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: deja
  namespace: deja
spec:
  # Without cluster.partitions, a second replica would have a memory of its own.
  replicas: 1
  serviceName: deja
  selector:
    matchLabels:
      app.kubernetes.io/name: deja
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deja
    spec:
      automountServiceAccountToken: false
      # Their variables would start with DEJA_, as settings do.
      enableServiceLinks: false
      # Time to drain and checkpoint. Being killed loses nothing that was acknowledged.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: deja
          image: registry.example.com/deja:0.1.0
          env:
            - {name: DEJA_CONFIG, value: /etc/deja/settings/deja.toml}
            - {name: DEJA_ACCESS_TOKENS_FILE, value: /etc/deja/access/tokens.toml}
          ports:
            - {name: http, containerPort: 7341}
          # /healthz passes during recovery, so a large store needs no more time here.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
          # /readyz waits up to 2 s for the memory.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # RAM grows with the memories held; raise this as they do.
            requests: {cpu: 250m, memory: 512Mi}
            # deja sizes its threads by this.
            limits: {cpu: "2"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/deja}
            - {name: settings, mountPath: /etc/deja/settings, readOnly: true}
            - {name: access, mountPath: /etc/deja/access, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: deja}
        - name: access
          secret: {secretName: deja-tokens}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 3Gi}
---
# The collector is a pod of its own, so that deja and its actions hold no right in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deja-collector
  namespace: deja
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: deja-collector
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: deja-collector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deja-collector}
subjects:
  - {kind: ServiceAccount, name: deja-collector, namespace: deja}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: deja-collector
  namespace: deja
data:
  collect.sh: |
    # A watch starts with every event that the cluster still holds, and deja knows a redelivery.
    # So whenever a watch ends, it is enough to start another.
    account=/var/run/secrets/kubernetes.io/serviceaccount

    # curl with the token in file $1, which is read afresh and kept out of the process list.
    call() {
        token=$(cat "$1")
        shift
        printf 'Authorization: Bearer %s\n' "$token" |
            curl --silent --show-error --fail --connect-timeout 10 --header @- "$@"
    }

    # Fails if the event $1 should be sent again.
    post() {
        status=$(call /etc/collector/access/token --max-time 60 --data-raw "$1" \
            --header 'Content-Type: application/json' \
            --output /dev/null --write-out '%{http_code}' "$EVENTS_URL")
        case $status in
            200) ;;
            400 | 413 | 422) printf 'deja refused %s\n' "$1" >&2 ;;
            *) return 1 ;;
        esac
    }

    forward() {
        while read -r change; do
            # The others are an event's expiry, and the watch's own errors.
            case $change in
                '{"type":"ADDED"'* | '{"type":"MODIFIED"'*) until post "$change"; do sleep 5; done ;;
            esac
        done
    }

    # Process 1 ignores SIGTERM without a trap, and a trap interrupts only `wait`.
    trap exit TERM
    while true; do
        call $account/token --cacert $account/ca.crt --no-buffer --max-time 3660 \
            "https://kubernetes.default.svc/api/v1/events?watch=true&timeoutSeconds=3600" | forward &
        wait
        sleep 5
    done
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: deja-collector
  namespace: deja
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: deja-collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deja-collector
    spec:
      serviceAccountName: deja-collector
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: curlimages/curl:8.14.1
          command: [sh, /etc/collector/script/collect.sh]
          env:
            - {name: EVENTS_URL, value: "http://deja:7341/v1/events"}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: script, mountPath: /etc/collector/script, readOnly: true}
            - {name: access, mountPath: /etc/collector/access, readOnly: true}
      volumes:
        - name: script
          configMap: {name: deja-collector}
        - name: access
          secret: {secretName: deja-collector}
