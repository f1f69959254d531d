apiVersion: sutler/v1
kind: Event
metadata: {name: acme.7be04f19c2a6d358, namespace: sutler-system}
involvedObject: {apiVersion: sutler/v1, kind: Broker, name: acme, uid: 0b8f6d52-47c1-4e9a-b3d7-a15e28c96f04}
type: Warning
reason: BrokerUnreachable
message: The catalog could not be fetched.
count: 3
firstTimestamp: "2030-01-31T12:00:00Z"
lastTimestamp: "2030-01-31T12:00:04Z"
