net:
-     net type: lo
      local NI(s):
      -     nid: 0@lo
            status: up
            statistics:
                  send_count: 0
                  recv_count: 0
                  drop_count: 0
            sent_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            received_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            dropped_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            health stats:
                  fatal_error: 0
                  health value: 0
                  interrupts: 0
                  dropped: 0
                  aborted: 0
                  no route: 0
                  timeouts: 0
                  error: 0
                  ping_count: 0
                  next_ping: 0
            tunables:
                  peer_timeout: 0
                  peer_credits: 0
                  peer_buffer_credits: 0
                  credits: 0
            dev cpt: 0
            CPT: "[0]"
-     net type: tcp
      local NI(s):
      -     nid: 10.77.0.101@tcp
            status: up
            interfaces:
                  0: eth0
            statistics:
                  send_count: 0
                  recv_count: 0
                  drop_count: 0
            sent_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            received_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            dropped_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            health stats:
                  fatal_error: 0
                  health value: 1000
                  interrupts: 0
                  dropped: 0
                  aborted: 0
                  no route: 0
                  timeouts: 0
                  error: 0
                  ping_count: 0
                  next_ping: 0
            tunables:
                  peer_timeout: 180
                  peer_credits: 16
                  peer_buffer_credits: 0
                  credits: 256
            lnd tunables:
                  conns_per_peer: 1
                  timeout: 50
                  tos: -1
            dev cpt: -1
            CPT: "[0]"
route:
-     net: o2ib1
      gateway: 10.77.0.250@tcp
      hop: 2
      priority: 1
      state: up
      type: multi-hop
-     net: o2ib2
      gateway: 10.77.0.251@tcp
      hop: -1
      priority: 0
      state: up
      type: multi-hop
peer:
-     primary nid: 10.77.0.250@tcp
      Multi-Rail: false
      peer state: 82496
      peer ni:
      -     nid: 10.77.0.250@tcp
            state: up
            max_ni_tx_credits: 16
            available_tx_credits: 15
            min_tx_credits: 15
            tx_q_num_of_buf: 72
            available_rtr_credits: 16
            min_rtr_credits: 16
            refcount: 2
            statistics:
                  send_count: 0
                  recv_count: 0
                  drop_count: 0
            sent_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            received_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            dropped_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            health stats:
                  health value: 1000
                  dropped: 0
                  timeout: 0
                  error: 0
                  network timeout: 0
                  ping_count: 0
                  next_ping: 0
-     primary nid: 10.77.0.251@tcp
      Multi-Rail: false
      peer state: 82496
      peer ni:
      -     nid: 10.77.0.251@tcp
            state: up
            max_ni_tx_credits: 16
            available_tx_credits: 15
            min_tx_credits: 15
            tx_q_num_of_buf: 72
            available_rtr_credits: 16
            min_rtr_credits: 16
            refcount: 2
            statistics:
                  send_count: 0
                  recv_count: 0
                  drop_count: 0
            sent_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            received_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            dropped_stats:
                  put: 0
                  get: 0
                  reply: 0
                  ack: 0
                  hello: 0
            health stats:
                  health value: 1000
                  dropped: 0
                  timeout: 0
                  error: 0
                  network timeout: 0
                  ping_count: 0
                  next_ping: 0
global:
    numa_range: 0
    max_interfaces: 200
    discovery: 1
    drop_asym_route: 0
    retry_count: 2
    transaction_timeout: 150
    health_sensitivity: 100
    recovery_interval: 1
    router_sensitivity: 100
    lnd_timeout: 49
    response_tracking: 3
    recovery_limit: 0
    max_recovery_ping_interval: 900
