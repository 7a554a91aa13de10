# Two replicas that share a PostgreSQL database. Set `image` to where you pushed it, and make the secret first:
#   kubectl create secret generic voxllr \
#       --from-literal VOXLLR_DATABASE_URL=postgresql://USER:PASSWORD@HOST/NAME --from-literal VOXLLR_API_KEYS=KEY
apiVersion: apps/v1
kind: Deployment
metadata:
  name: voxllr
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: voxllr
  template:
    metadata:
      labels:
        app.kubernetes.io/name: voxllr
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would be VOXLLR_ variables
      terminationGracePeriodSeconds: 135 # preStop, VOXLLR_DRAIN_SECONDS and a margin
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: voxllr
          image: voxllr:latest
          envFrom:
            - secretRef:
                name: voxllr
          ports:
            - name: http
              containerPort: 8000
          # There is a thread for each CPU of the limit. Allow 1.5 GB for each.
          resources:
            requests:
              cpu: "2"
              memory: 3Gi
            limits:
              cpu: "2"
              memory: 3Gi
          # The server listens only once its store is migrated and its models are loaded.
          startupProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: uploads
              mountPath: /tmp
      volumes:
        - name: uploads # on disk: in memory, they would count against the limit
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: voxllr
spec:
  selector:
    app.kubernetes.io/name: voxllr
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: voxllr
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: voxllr
