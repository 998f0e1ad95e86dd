apiVersion: v2
name: roomfor
description: What a cluster has, why a job is waiting, and the cheapest nodes that would start it.
type: application
version: 0.1.0
appVersion: "0.1.0"
