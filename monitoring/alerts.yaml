groups:
  - name: roomfor
    rules:
      - alert: RoomforDown
        # The first part names each job whose servers have gone in the last day. The second holds once none is left.
        expr: >-
          (count by (job) (last_over_time(roomfor_standby[1d])) unless count by (job) (roomfor_standby))
          or on () absent(roomfor_standby)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "roomfor is not running, or cannot be scraped. Nothing is scaled, and no other alert of its can fire."}
      - alert: RoomforNoLeader
        expr: min by (job) (roomfor_standby) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Every replica of roomfor stands by, so none of them scales the cluster."}
      - alert: RoomforDataStale
        expr: roomfor_data_fresh == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "roomfor cannot read the cluster, so nothing is explained or scaled."}
      - alert: RoomforRoundsFailing
        expr: increase(roomfor_failed_rounds_total[5m]) > 5 and roomfor_data_fresh == 1 unless roomfor_standby == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "roomfor reads the cluster, but its rounds are failing. See its log."}
      - alert: RoomforWorkCanNeverStart
        expr: roomfor_waiting{reason=~"unknown_resource|no_matching_node|too_large|too_few_nodes|deadlock|no_pool|node_stuck"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Work in {{ $labels.queue }} will not start by waiting: {{ $labels.reason }}."}
      - alert: RoomforWorkKeepsFailing
        # Between two attempts the work may run for a moment, which must not start the wait again.
        expr: max_over_time(roomfor_waiting{reason=~"crashing|setup_failing"}[3m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Work in {{ $labels.queue }} gets a node, and fails at each attempt: {{ $labels.reason }}."}
      - alert: RoomforWorkSlowToStart
        expr: roomfor_longest_wait_seconds{reason=~"slow_setup|initializing"} > 900
        labels: {severity: info}
        annotations: {summary: "Work has held its node for over 15 minutes without starting: {{ $labels.reason }}."}
      - alert: RoomforObjectStoreFull
        expr: roomfor_waiting{reason="store_full"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Work in {{ $labels.queue }} waits for room in Ray's object store."}
      - alert: RoomforLongWait
        expr: roomfor_longest_wait_seconds{reason!="held"} > 3600
        labels: {severity: info}
        annotations: {summary: "Work has waited over an hour: {{ $labels.reason }}."}
      - alert: RoomforLaunchesFailing
        expr: increase(roomfor_launch_failures_total[15m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "Nodes of type {{ $labels.type }} are being refused or are failing."}
      - alert: RoomforStillPaused
        expr: roomfor_paused == 1
        for: 2h
        labels: {severity: info}
        annotations: {summary: "An operator paused {{ $labels.what }} over two hours ago. `roomfor resume` ends that."}
      - alert: RoomforBudgetNearlySpent
        expr: roomfor_fleet_usd_per_hour > 0.9 * roomfor_budget_usd_per_hour
        for: 30m
        labels: {severity: info}
        annotations: {summary: "The fleet costs over 90% of max_usd_per_hour."}
      - alert: RoomforContainerNearMemoryLimit
        expr: roomfor_container_memory_used_bytes > 0.9 * roomfor_container_memory_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.node }} uses over 90% of its container's memory."}
