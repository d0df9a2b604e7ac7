---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.20.1
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: lustreclientconfigs.lustre-agent.io
spec:
  group: lustre-agent.io
  names:
    categories:
    - lustre
    kind: LustreClientConfig
    listKind: LustreClientConfigList
    plural: lustreclientconfigs
    shortNames:
    - lcc
    singular: lustreclientconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.modules.policy
      name: Modules
      type: string
    - jsonPath: .spec.profile
      name: Profile
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: LustreClientConfig sets up the Lustre client on the nodes that
          it selects. With none, the defaults hold.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: Spec holds a node's modules, networks and tunables.
            properties:
              lnet:
                description: LNet lists the node's Lustre networks and routes.
                properties:
                  networks:
                    description: Networks are brought up before the first mount. By
                      default, the interface that routes to each server.
                    items:
                      description: Network is one LNet network, such as tcp1 or o2ib.
                      properties:
                        interfaces:
                          description: Interfaces are the links to use, by name; for
                            efa, the RDMA devices.
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        name:
                          description: Name is the network's type and number, such
                            as tcp1.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: name an LNet network such as tcp, tcp1, o2ib
                              or efa, not an interface
                            rule: self.matches(r'^(?i:tcp|o2ib|efa|kfi|gni|gip|ptlf|bxi3f)\d*$')
                        preferred:
                          description: |-
                            Preferred sends all that it can over this network, and warns when data goes over another. Only one may have it.
                            With none, efa is preferred.
                          type: boolean
                        subnets:
                          description: Subnets choose the links that have an address
                            in one of them, such as 10.0.0.0/24.
                          items:
                            maxLength: 43
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        tunables:
                          description: Tunables have lnetctl's names. One that is
                            left out keeps the driver's module parameter.
                          properties:
                            conns_per_peer:
                              description: ConnsPerPeer is the number of connections
                                to each peer.
                              format: int32
                              minimum: 0
                              type: integer
                            credits:
                              description: Credits is the most messages in flight
                                on one interface.
                              format: int32
                              minimum: 0
                              type: integer
                            peer_buffer_credits:
                              description: PeerBufferCredits is the most router buffers
                                for one peer.
                              format: int32
                              minimum: 0
                              type: integer
                            peer_credits:
                              description: PeerCredits is the most messages in flight
                                to one peer.
                              format: int32
                              minimum: 0
                              type: integer
                            peer_timeout:
                              description: PeerTimeout is the seconds of silence after
                                which a peer counts as dead.
                              format: int32
                              minimum: 0
                              type: integer
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give interfaces or subnets, not both
                        rule: '!(has(self.interfaces) && size(self.interfaces) > 0
                          && has(self.subnets) && size(self.subnets) > 0)'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                    x-kubernetes-validations:
                    - message: only one network may be preferred
                      rule: self.filter(n, has(n.preferred) && n.preferred).size()
                        <= 1
                  replaceStrayInterfaces:
                    description: |-
                      ReplaceStrayInterfaces lets the agent remove an interface that someone else gave LNet, if its link leads to no server,
                      and add the one that does. It waits until no mount is in use.
                    type: boolean
                  routes:
                    description: Routes reach remote networks through LNet routers.
                    items:
                      description: Route reaches a remote network through an LNet
                        router.
                      properties:
                        gateway:
                          description: Gateway is the router's NID on a local network.
                          maxLength: 265
                          minLength: 1
                          type: string
                        hops:
                          description: Hops is the distance, from 1 to 255. Left out,
                            it is not set.
                          format: int32
                          maximum: 255
                          minimum: 0
                          type: integer
                        network:
                          description: Network is the remote network, such as o2ib1.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: name an LNet network such as tcp, tcp1, o2ib
                              or efa, not an interface
                            rule: self.matches(r'^(?i:tcp|o2ib|efa|kfi|gni|gip|ptlf|bxi3f)\d*$')
                        priority:
                          description: Priority orders the routes to one network.
                            The lowest is preferred.
                          format: int32
                          minimum: 0
                          type: integer
                      required:
                      - gateway
                      - network
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              modules:
                default: {}
                description: Modules says where the kernel modules come from and how
                  they are loaded.
                properties:
                  bundles:
                    description: Bundles are directories on the host, or OCI images.
                      They are tried in order.
                    items:
                      maxLength: 1024
                      minLength: 1
                      type: string
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailable is how many nodes a rolling upgrade may take out of service at once: a number, or a percentage
                      such as 10%. By default, 1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: give a number of nodes from 1, without quotes, or a
                        percentage from 1% to 100%
                      rule: 'type(self) == int ? self >= 1 && self <= 2147483647 :
                        self.matches(''^(100|[1-9][0-9]?)%$'')'
                  parameters:
                    additionalProperties:
                      additionalProperties:
                        type: string
                      type: object
                    description: Parameters are given to a module when it is loaded,
                      by module and name. They win over the host's modprobe.d.
                    maxProperties: 32
                    type: object
                  policy:
                    default: Load
                    description: Policy is Load, or Check where something else loads
                      the modules.
                    enum:
                    - Load
                    - Check
                    type: string
                  prefer:
                    description: 'Prefer says which come first: Host, the host''s
                      own modules, or Bundles. By default, Host.'
                    enum:
                    - Host
                    - Bundles
                    type: string
                  trustedCertificates:
                    description: |-
                      TrustedCertificates are X.509 certificates as PEM. If there are any, each module of a bundle must be signed by
                      the key of one, whether or not the kernel checks signatures.
                    items:
                      maxLength: 16384
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  upgrade:
                    default: OnReboot
                    description: |-
                      Upgrade says when new modules or parameters replace the loaded ones: OnReboot, WhenDrained (cordoned and unused),
                      or Rolling (node by node, as the controller picks them).
                    enum:
                    - OnReboot
                    - WhenDrained
                    - Rolling
                    type: string
                type: object
              nodeSelector:
                description: NodeSelector chooses the nodes. By default, every node
                  that runs the agent.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              priority:
                default: 0
                description: Priority decides between configurations that select one
                  node. The highest wins; a tie is an error.
                format: int32
                type: integer
              profile:
                description: Profile is a named set of parameters and tunables. Explicit
                  settings win over it.
                enum:
                - FSx
                type: string
              tunables:
                additionalProperties:
                  type: string
                description: Tunables have lctl's names and apply to the whole node.
                  A file system's own win over them.
                maxProperties: 128
                type: object
                x-kubernetes-validations:
                - message: use lctl's names, like at_max or osc.*.max_rpcs_in_flight,
                    with no '/' and no wildcard in the first or last part
                  rule: self.all(name, name.matches(r'^[a-z][\w-]*((\.[\w*?@-]+)*\.[\w-]+)?$'))
            type: object
          status:
            description: Status is written by the controller.
            properties:
              conditions:
                description: Conditions has Updated where upgrades are Rolling, and
                  TunablesApplied, which is a warning, only while it is False.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              upgrade:
                description: Upgrade is there where upgrades are Rolling.
                properties:
                  halt:
                    description: Halt is the failure that has stopped the upgrade.
                    properties:
                      message:
                        description: Message is the cause.
                        type: string
                      node:
                        description: Node is where it happened.
                        type: string
                    required:
                    - message
                    - node
                    type: object
                  nodes:
                    description: Nodes is how many nodes the configuration is in force
                      on.
                    format: int32
                    type: integer
                  nodesUpdated:
                    description: NodesUpdated is how many of them run the wanted modules.
                    format: int32
                    type: integer
                  proved:
                    description: Proved means that a first node has proved the new
                      modules, so up to maxUnavailable may follow.
                    type: boolean
                  revision:
                    description: Revision is a digest of the module settings that
                      nodes are being taken to.
                    type: string
                  since:
                    description: Since is when the controller first saw that revision.
                    format: date-time
                    type: string
                  turns:
                    description: Turns are held by the nodes that may be out of service.
                    items:
                      description: UpgradeTurn lets one node go out of service. It
                        ends when that node reports that it is back.
                      properties:
                        granted:
                          description: Granted is when it was given. It tells one
                            turn of a node from the next.
                          format: date-time
                          type: string
                        node:
                          description: Node is the node's name.
                          type: string
                        withdrawn:
                          description: Withdrawn asks the node not to begin the change.
                          type: boolean
                      required:
                      - granted
                      - node
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - node
                    x-kubernetes-list-type: map
                required:
                - nodes
                - nodesUpdated
                - revision
                - since
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: use a name of 63 characters at most
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
