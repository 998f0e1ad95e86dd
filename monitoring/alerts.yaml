groups:
  - name: roomfor
    rules:
      - alert: RoomforDataStale
        expr: roomfor_data_fresh == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "roomfor cannot read the cluster, so nothing is explained or scaled."}
      - alert: RoomforRoundsFailing
        expr: increase(roomfor_failed_rounds_total[5m]) > 5 and roomfor_data_fresh == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "roomfor reads the cluster, but its rounds are failing. See its log."}
      - alert: RoomforWorkCanNeverStart
        expr: roomfor_waiting{reason=~"unknown_resource|no_matching_node|too_large|too_few_nodes|deadlock"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Work in {{ $labels.queue }} will not start by waiting: {{ $labels.reason }}."}
      - alert: RoomforLongWait
        expr: roomfor_longest_wait_seconds{reason!="held"} > 3600
        labels: {severity: info}
        annotations: {summary: "Work has waited over an hour: {{ $labels.reason }}."}
      - alert: RoomforLaunchesFailing
        expr: increase(roomfor_launch_failures_total[15m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "Nodes of type {{ $labels.type }} are being refused or are failing."}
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
