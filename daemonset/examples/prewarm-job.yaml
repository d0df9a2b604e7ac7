# Training starts only when its data is in Lustre. It needs no privilege, only the right to read the files.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: prewarm
          image: registry.example.com/lustre-agent:latest
          args: [prewarm, --wait, --timeout=2h, /data/train]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: train
          image: registry.example.com/trainer:latest
          command: [sh, -c, "cat /data/train/*"]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: training-data}
